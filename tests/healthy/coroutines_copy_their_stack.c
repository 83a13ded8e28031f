// Coroutines take turns on one stack, and a suspended one's frames are copied out and back in.
// Each keeps a path and a mode in its locals meanwhile, at the same addresses as the others.
#define _GNU_SOURCE
#include <alloca.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "check.h"

#define NOINLINE __attribute__((noinline))

enum { STACK_SIZE = 1 << 16, TASKS = 3, ROUNDS = 3 };

static struct task {
  ucontext_t context;
  jmp_buf jump;
  char* copy;
  size_t size;
} tasks[TASKS];
static int calls;

NOINLINE static void work(int id, void (*yield)(struct task*)) {
  char path[32];
  volatile mode_t mode = 0600 + id;
  snprintf(path, sizeof path, "task-%d", id);
  for (int round = 0; round < ROUNDS; round++) {
    yield(&tasks[id]);
    CREATE_AND_CHMOD(path, mode);
    CHECK(path[5] == '0' + id);
    mode ^= 040;
    calls++;
  }
}

// With makecontext, they share an array, and the scheduler copies all of it.
static _Alignas(16) char shared_stack[STACK_SIZE];
static ucontext_t scheduler_context;

static void yield_by_swap(struct task* task) { swapcontext(&task->context, &scheduler_context); }
static void start_on_shared_stack(int id) { work(id, yield_by_swap); }

static void take_turn_by_swap(int id, int is_first) {
  struct task* task = &tasks[id];
  if (is_first) {
    CHECK(getcontext(&task->context) == 0);
    task->context.uc_stack = (stack_t){.ss_sp = shared_stack, .ss_size = STACK_SIZE};
    task->context.uc_link = &scheduler_context;
    makecontext(&task->context, (void (*)(void))start_on_shared_stack, 1, id);
  } else {
    memcpy(shared_stack, task->copy, STACK_SIZE);
  }
  CHECK(swapcontext(&scheduler_context, &task->context) == 0);
  memcpy(task->copy, shared_stack, STACK_SIZE);
}

// With setjmp, they share the thread's stack below the scheduler's frame.
static char* stack_top;
static jmp_buf scheduler_jump;

NOINLINE static void save_frames(struct task* task) {
  task->size = stack_top - (char*)__builtin_frame_address(0);
  memcpy(task->copy, stack_top - task->size, task->size);
}

static void yield_by_jump(struct task* task) {
  if (setjmp(task->jump)) return;
  save_frames(task);
  longjmp(scheduler_jump, 1);
}

NOINLINE static void start_below_scheduler(int id) {
  // The saved frame pointer and the return address belong to the coroutine too.
  stack_top = (char*)__builtin_frame_address(0) + 2 * sizeof(void*);
  work(id, yield_by_jump);
  longjmp(scheduler_jump, 1);
}

NOINLINE static void restore_frames(struct task* task, volatile char* gap) {
  *gap = 0;
  memcpy(stack_top - task->size, task->copy, task->size);
  longjmp(task->jump, 1);
}

// The gap keeps the frame that copies clear of those that it brings back.
NOINLINE static void resume(struct task* task) { restore_frames(task, alloca(task->size + 256)); }

NOINLINE static void take_turn_by_jump(int id, int is_first) {
  if (setjmp(scheduler_jump)) return;
  if (is_first) start_below_scheduler(id);
  resume(&tasks[id]);
}

int main(void) {
  for (int id = 0; id < TASKS; id++) tasks[id].copy = malloc(STACK_SIZE);
  const int turns = TASKS * (ROUNDS + 1);
  for (int turn = 0; turn < turns; turn++) take_turn_by_swap(turn % TASKS, turn < TASKS);
  for (int turn = 0; turn < turns; turn++) take_turn_by_jump(turn % TASKS, turn < TASKS);
  CHECK(calls == 2 * TASKS * ROUNDS);
  puts("ok");
  return 0;
}
