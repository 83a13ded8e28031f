// How a workload of our own is driven. It prints a line when it is ready. Then each line that it
// reads is the length of a round in seconds, and it answers with what it did in that time.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_SAMPLES = 1 << 16 };

struct Tally {
  long operations;
  long sample_count;
  float samples[MAX_SAMPLES];  // How long the first operations took, in seconds.
};

static inline double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + ((double)now.tv_nsec / 1e9);
}

static inline void AddSample(struct Tally* tally, double seconds) {
  if (tally->sample_count < MAX_SAMPLES) tally->samples[tally->sample_count++] = (float)seconds;
}

static inline int CompareSamples(const void* left, const void* right) {
  const float difference = *(const float*)left - *(const float*)right;
  return (difference > 0) - (difference < 0);
}

// Prints the operations, the seconds that they took, and the 99th percentile of one.
static inline void ServeRounds(void (*run)(double deadline, struct Tally* tally)) {
  static struct Tally tally;
  char line[32];
  puts("ready");
  while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin) != NULL) {
    tally.operations = tally.sample_count = 0;
    const double start = Now();
    run(start + strtod(line, NULL), &tally);
    const double seconds = Now() - start;
    qsort(tally.samples, tally.sample_count, sizeof *tally.samples, CompareSamples);
    printf("%ld %g %g\n", tally.operations, seconds, tally.samples[tally.sample_count * 99 / 100]);
  }
}
