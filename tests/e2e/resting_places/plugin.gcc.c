// A plugin for gcc to build. It counts its calls in memory that it is handed.
void count_call(long* calls) { ++*calls; }
int version(void) { return 1; }
