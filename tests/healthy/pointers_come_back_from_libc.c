// The program writes a path or a mode through a pointer that libc handed back, and then reads it
// through the pointer that it had all along.
#define _GNU_SOURCE
#include <libgen.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "check.h"

struct job {
  int id;
  mode_t mode;
  char path[16];
};

static int by_id(const void* a, const void* b) {
  return ((const struct job*)a)->id - ((const struct job*)b)->id;
}

static void revise(struct job* job) {
  job->mode ^= 040;
  job->path[0]++;
}

static void from_containers(void) {
  struct job job = {1, 0600, "a-job"}, key = {.id = 1};
  void* root = NULL;
  revise(*(struct job**)tsearch(&job, &root, by_id));
  CREATE_AND_CHMOD(job.path, job.mode);
  revise(*(struct job**)tfind(&key, &root, by_id));
  CREATE_AND_CHMOD(job.path, job.mode);
  tdelete(&key, &root, by_id);

  CHECK(hcreate(4) && hsearch((ENTRY){"job", &job}, ENTER));
  revise(hsearch((ENTRY){"job", NULL}, FIND)->data);
  CREATE_AND_CHMOD(job.path, job.mode);
  hdestroy();

  struct job jobs[3] = {{0, 0400, "a-first"}};
  size_t count = 1;
  revise(lsearch(&job, jobs, &count, sizeof job, by_id));
  CREATE_AND_CHMOD(jobs[1].path, jobs[1].mode);
  revise(bsearch(&key, jobs, count, sizeof job, by_id));
  CREATE_AND_CHMOD(jobs[1].path, jobs[1].mode);
  CHECK(strcmp(jobs[1].path, "f-job") == 0);
}

static void from_a_queue(void) {
  struct queued {
    struct queued *next, *previous;
    struct job job;
  } head = {0}, second = {.job = {1, 0600, "a-queued"}};
  insque(&second, &head);
  revise(&head.next->job);
  CREATE_AND_CHMOD(second.job.path, second.job.mode);
}

static void from_places_for_user_data(void) {
  static struct job job = {1, 0600, "a-kept"};
  pthread_key_t key;
  CHECK(pthread_key_create(&key, NULL) == 0 && pthread_setspecific(key, &job) == 0);
  revise(pthread_getspecific(key));
  CREATE_AND_CHMOD(job.path, job.mode);

  const int poller = epoll_create1(0);
  struct epoll_event wanted = {EPOLLIN, {.ptr = &job}}, ready;
  CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, eventfd(1, 0), &wanted) == 0);
  CHECK(epoll_wait(poller, &ready, 1, -1) == 1);
  revise(ready.data.ptr);
  CREATE_AND_CHMOD(job.path, job.mode);
}

static void from_end_pointers(void) {
  char line[32], *end;
  strcpy(line, "2024 and a comment");
  CHECK(strtol(line, &end, 10) == 2024);
  *end = 0;
  CREATE_AND_CHMOD(line, 0600);

  strcpy(line, "1.5 seconds");
  CHECK(strtod(line, &end) == 1.5);
  strcpy(end, ".log");
  CREATE_AND_CHMOD(line, 0600);
}

static void from_tokenizers(void) {
  char line[32], *state, *value;
  strcpy(line, "file name\n");
  strtok(line, " ");
  char* name = strtok(NULL, " ");
  name[strcspn(name, "\n")] = 0;
  CREATE_AND_CHMOD(line + 5, 0600);

  strcpy(line, "one,two");
  strtok_r(line, ",", &state);
  *strtok_r(NULL, ",", &state) = 'T';
  CREATE_AND_CHMOD(line + 4, 0600);

  state = strcpy(line, "user:home");
  strsep(&state, ":");
  *state = 'H';
  CREATE_AND_CHMOD(line + 5, 0600);

  state = strcpy(line, "log=errors,quiet");
  CHECK(getsubopt(&state, (char*[]){"log", NULL}, &value) == 0);
  *value = 'E';
  CREATE_AND_CHMOD(line + 4, 0600);

  CHECK(getopt(2, (char*[]){"tool", strcpy(line, "-ooutput"), NULL}, "o:") == 'o');
  *optarg = 'O';
  CREATE_AND_CHMOD(line + 2, 0600);
}

static void from_searches(void) {
  char path[32];
  strcpy(path, "./some name.tar;1");
  *strpbrk(path, ";") = 0;
  *(char*)memchr(path, ' ', strlen(path)) = '-';
  strcpy(strstr(path, ".tar"), ".tgz");
  *basename(path) = 'S';
  CREATE_AND_CHMOD(path, 0600);
  CHECK(strcmp(path, "./Some-name.tgz") == 0);
}

int main(void) {
  from_containers();
  from_a_queue();
  from_places_for_user_data();
  from_end_pointers();
  from_tokenizers();
  from_searches();
  puts("ok");
  return 0;
}
