#include "controller/report/progress.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/gauge.h"
#include "base/note.h"
#include "base/plain_text.h"
#include "base/units.h"

#define LINE_BYTES 160
#define USUAL_COLUMNS 80
#define TICK_NS (250 * NS_PER_MS)
#define QUIET_NS (2 * NS_PER_S)
#define LOG_PERIOD_MAX_NS (60 * NS_PER_S)
/* An estimate that is younger may be far out. */
#define ADVISE_AFTER_NS (10 * NS_PER_S)
#define MINUTE_S 60.0
#define HOUR_S 3600.0
#define DAY_S 86400.0

/* Under the lock of stderr, which a forked child gets unlocked. */
static struct {
    bool is_started;
    pid_t owner; /* 0 if it is off. A child shows nothing. */
    char topic[LINE_BYTES];
    char step[LINE_BYTES];
    char outlook[LINE_BYTES];
    bool is_drawn;
    const char *advice;
    int64_t expected_at; /* 0 until the work proper starts */
    double expected_s;
    _Atomic double share;
} line;

/* The pace is that since the share last began to rise. */
struct pace {
    int64_t since;
    double first_share;
    double last_share;
};

/* Roughly, such as "40 s" or "3 h". */
static struct quantity format_seconds(double seconds)
{
    struct quantity rough;

    if (seconds < 2 * MINUTE_S)
        snprintf(rough.text, sizeof(rough.text), "%.0f s", ceil(seconds));
    else if (seconds < 2 * HOUR_S)
        snprintf(rough.text, sizeof(rough.text), "%.0f min", seconds / MINUTE_S);
    else if (seconds < 3 * DAY_S)
        snprintf(rough.text, sizeof(rough.text), "%.0f h", seconds / HOUR_S);
    else
        snprintf(rough.text, sizeof(rough.text), "%.6g days", round(seconds / DAY_S));
    return rough;
}

/* False if there is no terminal. The cursor stays at the start, where a note can write over it. */
static bool draw(void)
{
    struct winsize window = {0};
    char text[3 * LINE_BYTES + 2] = "";

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return false;
    if (*line.topic)
        snprintf(text, sizeof(text), "%s%s%s%s", line.outlook, line.topic, *line.step ? ": " : "",
                 line.step);
    /* A line that wrapped could not be written over. */
    if (*text || line.is_drawn)
        fprintf(stderr, "\r\033[K%.*s\r", (window.ws_col ?: USUAL_COLUMNS) - 1, plain(text).text);
    line.is_drawn = *text;
    return true;
}

/* NAN until the share has risen. A small fall is only an inner loop that starts again. */
static double seconds_left(struct pace *pace, double share, int64_t now)
{
    if (share < (pace->first_share + pace->last_share) / 2)
        *pace = (struct pace){now, share};
    else if (share <= 0)
        pace->since = line.expected_at ?: now;
    pace->last_share = share;
    if (share <= pace->first_share || share >= 1)
        return NAN;
    return (1 - share) * (double)(now - pace->since) / NS_PER_S / (share - pace->first_share);
}

static void set_outlook(double share, double left_s, int64_t now, int64_t elapsed_ns)
{
    double guess_s = line.expected_s - (double)(now - line.expected_at) / NS_PER_S;

    if (isnan(left_s) && guess_s > 0 && share < 1)
        snprintf(line.outlook, sizeof(line.outlook), "[at a guess, %s left] ",
                 format_seconds(guess_s).text);
    else if (isnan(left_s))
        snprintf(line.outlook, sizeof(line.outlook), "[%s so far] ",
                 format_seconds(floor((double)elapsed_ns / NS_PER_S)).text);
    else
        snprintf(line.outlook, sizeof(line.outlook), "[%.0f%%, about %s left] ", floor(100 * share),
                 format_seconds(left_s).text);
}

static void advise(double left_s)
{
    progress_hide();
    fprintf(stderr, "weft: at this pace it will take about %s more: %s\n",
            format_seconds(left_s).text, line.advice);
    line.advice = NULL;
}

static void *keep_showing(void *unused)
{
    const struct timespec tick = clock_timespec(TICK_NS);
    int64_t started_at = clock_now();
    int64_t log_after_ns = 0;
    struct pace pace = {started_at};

    while (nanosleep(&tick, NULL) == 0 || errno == EINTR) {
        int64_t now = clock_now();
        int64_t elapsed_ns = now - started_at;
        double share = line.share;

        flockfile(stderr);

        double left_s = seconds_left(&pace, share, now);

        if (elapsed_ns >= QUIET_NS && *line.topic) {
            if (line.advice && left_s > HOUR_S && now - pace.since > ADVISE_AFTER_NS)
                advise(left_s);
            set_outlook(share, left_s, now, elapsed_ns);
            if (!draw() && elapsed_ns >= log_after_ns) {
                fprintf(stderr, "weft: %s%s%s%s\n", line.outlook, plain(line.topic).text,
                        *line.step ? ": " : "", plain(line.step).text);
                log_after_ns = elapsed_ns + MIN(elapsed_ns, LOG_PERIOD_MAX_NS);
            }
        }
        funlockfile(stderr);
    }
    return unused;
}

/* Signals are for the thread that works. */
static void start(void)
{
    bool is_on = true;
    pthread_t thread;
    sigset_t all;
    sigset_t before;

    line.is_started = true;
    if (parse_bool(getenv("WEFT_PROGRESS") ?: "on", &is_on, &(struct error){0}) == 0 && !is_on)
        return;
    line.owner = getpid();
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, keep_showing, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static PRINTF_LIKE(2, 0) void set_text(char text[LINE_BYTES], const char *format, va_list arguments)
{
    if (line.owner != getpid())
        return;
    flockfile(stderr);
    *line.step = '\0';
    vsnprintf(text, LINE_BYTES, format, arguments);
    draw();
    funlockfile(stderr);
}

void progress_start(void)
{
    gauge_start(&line.share);
}

void progress_topic(const char *format, ...)
{
    va_list arguments;

    if (!line.is_started)
        start();
    va_start(arguments, format);
    set_text(line.topic, format, arguments);
    va_end(arguments);
}

void progress_step(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_text(line.step, format, arguments);
    va_end(arguments);
}

void progress_clear(void)
{
    if (line.is_started)
        progress_topic("%s", "");
}

void progress_hide(void)
{
    flockfile(stderr);
    if (line.is_drawn && line.owner == getpid())
        fputs("\033[K", stderr);
    funlockfile(stderr);
}

void progress_expect(double seconds, const char *advice)
{
    if (seconds > HOUR_S)
        note_print("this may take hours, at a guess %s: %s", format_seconds(seconds).text, advice);
    flockfile(stderr);
    line.advice = seconds > HOUR_S ? NULL : advice;
    line.expected_at = clock_now();
    line.expected_s = seconds;
    funlockfile(stderr);
}
