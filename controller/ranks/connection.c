#include "controller/ranks/connection.h"

#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text/scan.h"

#define ADDRESS_VARIABLE "WEFT_CONTROLLER_ADDRESS"
/* In place of a port's number. The host is then an abstract socket's name. */
#define UNIX_PORT "unix"
#define CONNECT_TIMEOUT_S 60

struct hello {
    char token[TOKEN_DIGITS];
    uint32_t rank;
};

struct address {
    struct sockaddr_storage bytes;
    socklen_t length;
};

#define SOCKADDR(address) ((struct sockaddr *)&(address)->bytes)

static bool resolve(const char *host, const char *port, struct address *address)
{
    struct addrinfo *found;

    *address = (struct address){{AF_UNIX}, sizeof(struct sockaddr_un)};
    if (strcmp(port, UNIX_PORT) == 0) {
        struct sockaddr_un *name = (struct sockaddr_un *)&address->bytes;

        snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "%.64s", host);
        return true;
    }
    if (getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return false;
    memcpy(&address->bytes, found->ai_addr, found->ai_addrlen);
    address->length = found->ai_addrlen;
    freeaddrinfo(found);
    return true;
}

/* Asks the routing table: connecting a datagram socket sends nothing. */
static bool address_towards(const char *machine, char host[NI_MAXHOST])
{
    struct address address;
    int probe = resolve(machine, "1", &address)
                    ? socket(address.bytes.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                    : -1;
    bool is_found = probe >= 0 && connect(probe, SOCKADDR(&address), address.length) == 0 &&
                    getsockname(probe, SOCKADDR(&address), &address.length) == 0 &&
                    getnameinfo(SOCKADDR(&address), address.length, host, NI_MAXHOST, NULL, 0,
                                NI_NUMERICHOST) == 0;

    if (probe >= 0)
        close(probe);
    return is_found;
}

/*
 * Sets the host that launched ranks connect to, and returns the one to listen on. Where only the
 * launcher knows the machines' names, they get this one's name, and any of its addresses will do.
 */
static const char *choose_host(const struct rank_placement *placement, const struct fabric *job,
                               char host[NI_MAXHOST])
{
    const char *chosen = getenv(ADDRESS_VARIABLE);
    bool has_unknown = !job && !(chosen && *chosen);

    snprintf(host, NI_MAXHOST, "%s", chosen && *chosen ? chosen : "127.0.0.1");
    for (uint32_t rank = 0; job && rank < job->hosts && !(chosen && *chosen); rank++) {
        const char *machine = rank_placement_host(placement, job, rank)->machine;

        if (machine && !address_towards(machine, host))
            has_unknown = true;
        else if (!starts_with(host, "127.") && strcmp(host, "::1") != 0)
            return host;
    }
    return has_unknown && gethostname(host, NI_MAXHOST) == 0 ? "0.0.0.0" : host;
}

int listener_open(struct listener *listener, const struct rank_placement *placement,
                  const struct fabric *job, int epoll, struct error *err)
{
    struct epoll_event event = {EPOLLIN, {.u32 = LISTENER_EVENT}};
    char port[NI_MAXSERV] = UNIX_PORT;
    char host[NI_MAXHOST];
    struct address address;
    uint64_t random[3];

    *listener = (struct listener){.socket = -1, .epoll = epoll};
    if (getrandom(random, sizeof(random), 0) != sizeof(random))
        return error_system(err, "cannot make a token");
    snprintf(listener->token, sizeof(listener->token), "%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    snprintf(host, sizeof(host), "weft-%016" PRIx64, random[2]);
    if (placement->launcher ? !resolve(choose_host(placement, job, host), "0", &address)
                            : !resolve(host, port, &address))
        return error_input(err, ADDRESS_VARIABLE ": '%.200s' is no address or known name", host);
    listener->socket =
        socket(address.bytes.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->socket < 0 || bind(listener->socket, SOCKADDR(&address), address.length) != 0 ||
        listen(listener->socket, SOMAXCONN) != 0 ||
        epoll_ctl(epoll, EPOLL_CTL_ADD, listener->socket, &event) != 0)
        return error_system(err, "cannot listen for the ranks on %.200s", host);
    if (placement->launcher &&
        getsockname(listener->socket, SOCKADDR(&address), &address.length) == 0)
        getnameinfo(SOCKADDR(&address), address.length, NULL, 0, port, sizeof(port),
                    NI_NUMERICSERV);
    snprintf(listener->variable, sizeof(listener->variable), CONTROLLER_VARIABLE "=%s %s %.255s",
             listener->token, port, host);
    return 0;
}

static void turn_away(int *stranger)
{
    if (*stranger)
        close(*stranger);
    *stranger = 0;
}

void listener_close(struct listener *listener)
{
    for (size_t i = 0; i < STRANGERS_MAX; i++)
        turn_away(&listener->strangers[i]);
    if (listener->socket >= 0)
        close(listener->socket);
    listener->socket = -1;
}

/* It takes as long wherever they differ. */
static bool is_token(const struct listener *listener, const char *shown)
{
    volatile int difference = 0;

    for (size_t i = 0; i < TOKEN_DIGITS; i++)
        difference |= listener->token[i] ^ shown[i];
    return !difference;
}

/* Requests and replies are short, and each is waited for. */
static int without_delay(int socket)
{
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return socket;
}

static int check_strangers(struct listener *listener, uint32_t *rank)
{
    for (size_t i = 0; i < STRANGERS_MAX; i++) {
        int socket = listener->strangers[i];
        struct hello hello;
        ssize_t length = socket ? recv(socket, &hello, sizeof(hello), MSG_PEEK | MSG_DONTWAIT) : 0;

        if (length < 0 ? errno == EAGAIN : length && (size_t)length < sizeof(hello))
            continue;
        if (length > 0 && is_token(listener, hello.token)) {
            recv(socket, &hello, sizeof(hello), 0);
            epoll_ctl(listener->epoll, EPOLL_CTL_DEL, socket, NULL);
            listener->strangers[i] = 0;
            *rank = hello.rank;
            return without_delay(socket);
        }
        turn_away(&listener->strangers[i]);
    }
    return -1;
}

int listener_admit(struct listener *listener, uint32_t *rank)
{
    /* On an edge, so that half a hello does not wake it again and again. */
    struct epoll_event event = {EPOLLIN | EPOLLET, {.u32 = LISTENER_EVENT}};
    int socket = listener->socket < 0 ? -1 : accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);

    if (socket >= 0) {
        int *place = &listener->strangers[listener->accepted++ % STRANGERS_MAX];

        turn_away(place);
        *place = socket;
        epoll_ctl(listener->epoll, EPOLL_CTL_ADD, socket, &event);
    }
    return check_strangers(listener, rank);
}

bool connection_send(int socket, const void *bytes, size_t length)
{
    for (ssize_t sent; length; bytes = (const char *)bytes + sent, length -= (size_t)sent)
        if ((sent = TEMP_FAILURE_RETRY(send(socket, bytes, length, MSG_NOSIGNAL))) <= 0)
            return false;
    return true;
}

int connect_to_controller(uint32_t rank, struct error *err)
{
    char *text = getenv(CONTROLLER_VARIABLE);
    struct hello hello = {.rank = rank};
    char port[NI_MAXSERV];
    char host[NI_MAXHOST];
    struct address address;

    if (!text || sscanf(text, "%32c %31s %255s", hello.token, port, host) != 3)
        return error_input(err, CONTROLLER_VARIABLE " did not reach this rank");
    explicit_bzero(text, strlen(text));
    unsetenv(CONTROLLER_VARIABLE);
    errno = EHOSTUNREACH;

    int connection = resolve(host, port, &address)
                         ? socket(address.bytes.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0)
                         : -1;

    if (connection < 0 ||
        setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){CONNECT_TIMEOUT_S},
                   sizeof(struct timeval)) != 0 ||
        connect(connection, SOCKADDR(&address), address.length) != 0 ||
        send(connection, &hello, sizeof(hello), MSG_NOSIGNAL) != sizeof(hello) ||
        setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0},
                   sizeof(struct timeval)) != 0)
        return error_system(err,
                            "rank %u cannot reach the controller at %s (" ADDRESS_VARIABLE
                            " names another address)",
                            rank, host);
    return without_delay(connection);
}
