/*
 * Data-parallel training on libweft: a softmax classifier learns the topics of made-up documents.
 * One run is one epoch, which is what `weft tune` asks of a command.
 *
 *   cc -O2 train.c $(pkg-config --cflags --libs weft) -lm -o train
 *   weft tune --hosts 4 --hyper lr=0.001:1 -- ./train
 */
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <weft.h>

enum {
    TOPICS = 128,
    WORDS = 96 * TOPICS,
    WEIGHTS = WORDS * TOPICS,
    DOCUMENT_WORDS = 8,
    BATCH = 2048, /* over all ranks, so that their number does not change what is learnt */
    STEPS = 5,
};

static float weights[WORDS][TOPICS];
static float gradient[WORDS][TOPICS];

static void check(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "train: %s\n", weft_error());
        exit(EXIT_FAILURE);
    }
}

static double setting(const char *name, double fallback)
{
    const char *text = getenv(name);

    return text ? strtod(text, NULL) : fallback;
}

static double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static uint32_t draw(uint64_t *state, uint32_t bound)
{
    *state = (*state ^ *state >> 29) * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*state >> 33) % bound;
}

/* Adds one document's gradient, and returns its loss. Half of its words belong to its topic. */
static double learn_document(uint64_t number)
{
    uint64_t state = (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    uint32_t topic = draw(&state, TOPICS);
    uint32_t words[DOCUMENT_WORDS];
    float scores[TOPICS] = {0};
    float highest = -INFINITY;
    float total = 0;

    for (int i = 0; i < DOCUMENT_WORDS; i++) {
        words[i] = i % 2 ? draw(&state, WORDS) : draw(&state, WORDS / TOPICS) * TOPICS + topic;
        for (int t = 0; t < TOPICS; t++)
            scores[t] += weights[words[i]][t];
    }
    for (int t = 0; t < TOPICS; t++)
        highest = fmaxf(highest, scores[t]);
    for (int t = 0; t < TOPICS; t++)
        total += expf(scores[t] - highest);
    for (uint32_t t = 0; t < TOPICS; t++) {
        float error = expf(scores[t] - highest) / total - (float)(t == topic);

        for (int i = 0; i < DOCUMENT_WORDS; i++)
            gradient[words[i]][t] += error;
    }
    return logf(total) + highest - scores[topic];
}

static double train_step(struct weft_comm *comm, uint64_t step, float rate, size_t bucket)
{
    float *all = (float *)gradient;
    double loss = 0;

    memset(gradient, 0, sizeof(gradient));
    for (int i = weft_rank(comm); i < BATCH; i += weft_size(comm))
        loss += learn_document(step * BATCH + (uint64_t)i);
    for (size_t at = 0; at < WEIGHTS; at += bucket) {
        size_t count = WEIGHTS - at < bucket ? WEIGHTS - at : bucket;

        check(weft_allreduce(comm, all + at, all + at, count, WEFT_FLOAT, WEFT_SUM, NULL));
    }
    for (int word = 0; word < WORDS; word++)
        for (int t = 0; t < TOPICS; t++)
            weights[word][t] -= rate * gradient[word][t];
    return loss;
}

/* Reads or writes the trial's weights, as @p mode says. */
static void checkpoint(const char *mode)
{
    const char *dir = getenv("WEFT_TRIAL_DIR");
    char path[PATH_MAX];

    if (!dir)
        return;
    snprintf(path, sizeof(path), "%s/weights", dir);

    FILE *file = fopen(path, mode);

    if (!file ||
        (*mode == 'r' ? fread(weights, sizeof(weights), 1, file)
                      : fwrite(weights, sizeof(weights), 1, file)) != 1 ||
        fclose(file) != 0) {
        perror(path);
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    uint64_t epoch = (uint64_t)setting("WEFT_EPOCH", 0);
    float rate = (float)setting("WEFT_HYPER_LR", 0.1);
    size_t bucket = (size_t)ceil(setting("WEFT_BUCKET_BYTES", sizeof(gradient)) / sizeof(float));
    struct weft_comm *comm;
    double loss = 0;

    if (epoch > 0)
        checkpoint("rb");
    check(weft_init(&comm));

    double started = seconds_now();

    for (uint64_t step = epoch * STEPS; step < (epoch + 1) * STEPS; step++)
        loss += train_step(comm, step, rate, bucket);
    check(weft_allreduce(comm, &loss, &loss, 1, WEFT_DOUBLE, WEFT_SUM, NULL));
    if (weft_rank(comm) == 0) {
        printf("metric=%.6f seconds=%.6f\n", loss / (STEPS * BATCH), seconds_now() - started);
        checkpoint("wb");
    }
    check(weft_finalize(comm));
    return EXIT_SUCCESS;
}
