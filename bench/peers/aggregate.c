/* Average 8 f32 gradients on one thread: what the machine can do.
 * Build: cc -O3 -march=native aggregate.c */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { WORKERS = 8, REPEATS = 3, HUGE_PAGE = 2 << 20 };
static const float SCALE = 1.0f / WORKERS;
static const double WINDOW_SECONDS = 0.2;

typedef void Round(float *restrict out, float *const *grads, size_t n);

/* One pass in all, which needs every gradient at once. */
static void fused(float *restrict out, float *const *grads, size_t n) {
    for (size_t i = 0; i < n; i++) {
        float sum = grads[0][i];
        for (int w = 1; w < WORKERS; w++) sum += grads[w][i];
        out[i] = sum * SCALE;
    }
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Large vectors ask for huge pages, as NumPy's do. */
static float *vector(size_t n) {
    size_t bytes = n * sizeof(float), align = bytes < HUGE_PAGE ? 64 : HUGE_PAGE;
    bytes = (bytes + align - 1) / align * align;
    float *v = aligned_alloc(align, bytes);
    if (!v) abort();
    if (align == HUGE_PAGE) madvise(v, bytes, MADV_HUGEPAGE);
    return v;
}

/* `run` is volatile so that no round is inlined and dropped. */
static void measure(const char *variant, Round *volatile run, float *const *grads, size_t n) {
    float *out = vector(n);
    size_t between_clock_reads = 1 + 100000 / n;
    double windows[1 + REPEATS], *rate = windows + 1; /* the first is the warm-up */
    for (int r = 0; r <= REPEATS; r++) {
        double start = now(), elapsed, rounds = 0;
        while ((elapsed = now() - start) < WINDOW_SECONDS)
            for (size_t k = 0; k < between_clock_reads; k++, rounds++) run(out, grads, n);
        windows[r] = rounds / elapsed;
    }
    for (size_t i = 0; i < n; i++)
        if (out[i] != i % 100 + (WORKERS - 1) / 2.0f) abort();
    qsort(rate, REPEATS, sizeof *rate, ascending);
    printf("{\"peer\":\"c\",\"workload\":\"aggregate\",\"metric\":\"rounds_per_s\",\"value\":%.1f,"
           "\"cores\":1,\"min\":%.1f,\"max\":%.1f,\"n\":%zu,\"variant\":\"%s\"}\n",
           rate[REPEATS / 2], rate[0], rate[REPEATS - 1], n, variant);
    free(out);
}

int main(void) {
    const size_t sizes[] = {1000000, 10000000};
    for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
        size_t n = sizes[s];
        float *grads[WORKERS];
        for (int w = 0; w < WORKERS; w++) {
            grads[w] = vector(n);
            for (size_t i = 0; i < n; i++) grads[w][i] = i % 100 + w;
        }
        measure("fused", fused, grads, n);
        for (int w = 0; w < WORKERS; w++) free(grads[w]);
    }
}
