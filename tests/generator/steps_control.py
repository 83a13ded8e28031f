"""Steps that take the values through callbacks, jumps, threads, processes and the kernel."""

from .step import Step

STEPS = [
    Step(
        "callback",
        """
        $job job = {.mode = mode};
        strcpy(job.path, path);
        struct event event = {on_event_$n, &job};
        $rest
        dispatch(&event);
        """,
        """
        static void on_event_$n(void *data) {
          $job *job = data;
          $next(job->path, job->mode);
        }
        """,
    ),
    Step(
        "method-table",
        """
        $job *job = allocate(sizeof *job);
        methods_$n.put(job, path, mode);
        $rest
        methods_$n.then(job->path, methods_$n.mode_of(job));
        free(job);
        """,
        """
        static void put_$n($job *job, const char *path, mode_t mode) {
          strcpy(job->path, path);
          job->mode = mode;
        }
        static mode_t mode_of_$n(const $job *job) { return job->mode; }
        struct {
          void (*put)($job *, const char *, mode_t);
          mode_t (*mode_of)(const $job *);
          void (*then)(const char *, mode_t);
        } methods_$n = {put_$n, mode_of_$n, $next};
        """,
    ),
    Step(
        "recursion",
        """
        $job job = {.mode = mode};
        strcpy(job.path, path);
        descend_$n(&job, 3);
        """,
        """
        static void descend_$n(const $job *outer, int depth) {
          $job inner = *outer;
          if (depth) {
            descend_$n(&inner, depth - 1);
            return;
          }
          $rest
          $next(inner.path, outer->mode);
        }
        """,
    ),
    Step(
        "variable-length-array",
        """
        size_t size = strlen(path) + 1;
        char copy[size];
        mode_t *modes = alloca(size * sizeof *modes);
        memcpy(copy, path, size);
        for (size_t i = 0; i < size; i++) modes[i] = mode;
        $rest
        $next(copy, modes[size / 2]);
        """,
    ),
    Step(
        "thread-local",
        """
        strcpy(job_$n.path, path);
        job_$n.mode = mode;
        $rest
        $next(job_$n.path, job_$n.mode);
        """,
        "_Thread_local $job job_$n;",
    ),
    Step(
        "longjmp",
        """
        if (!setjmp(handler_$n)) throw_$n(path, mode);
        $rest
        $next(thrown_$n.path, thrown_$n.mode);
        """,
        """
        static jmp_buf handler_$n;
        $job thrown_$n;
        NOINLINE static void throw_$n(const char *path, mode_t mode) {
          $job job = {.mode = mode};
          strcpy(job.path, path);
          thrown_$n = job;
          longjmp(handler_$n, 1);
        }
        """,
    ),
    Step(
        "thread-argument",
        """
        $job job = {.mode = mode};
        strcpy(job.path, path);
        run_in_thread(work_$n, &job);
        """,
        """
        static void *work_$n(void *argument) {
          $job *job = argument;
          $rest
          $next(job->path, job->mode);
          return NULL;
        }
        """,
    ),
    Step(
        "thread-result",
        """
        $job job = {.mode = mode};
        strcpy(job.path, path);
        $job *result = run_in_thread(work_$n, &job);
        $rest
        $next(result->path, result->mode);
        free(result);
        """,
        """
        static void *work_$n(void *argument) {
          $job *result = malloc(sizeof *result);
          *result = *($job *)argument;
          return result;
        }
        """,
    ),
    Step(
        "fork",
        """
        $job *job = allocate(sizeof *job);
        strcpy(job->path, path);
        job->mode = mode;
        pid_t child = fork();
        if (!child) {
          $rest
          $next(job->path, job->mode);
          _exit(0);
        }
        wait_for(child);
        free(job);
        """,
    ),
    Step(
        "shared-memory",
        """
        $job *job =
            mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        strcpy(job->path, "other");
        job->mode = 0;
        pid_t child = fork();
        if (!child) {
          strcpy(job->path, path);
          job->mode = mode;
          _exit(0);
        }
        wait_for(child);
        $rest
        $next(job->path, job->mode);
        munmap(job, sizeof *job);
        """,
    ),
    Step(
        "pipe",
        """
        $job sent = {.mode = mode}, received;
        int ends[2];
        strcpy(sent.path, path);
        if (pipe(ends) || write(ends[1], &sent, sizeof sent) != sizeof sent) abort();
        if (read(ends[0], &received, sizeof received) != sizeof received) abort();
        close(ends[0]);
        close(ends[1]);
        $rest
        $next(received.path, received.mode);
        """,
        inputs=("path", "mode"),
    ),
    Step(
        "readlink",
        """
        $job job = {.mode = mode};
        if (symlink(path, "link") || readlink("link", job.path, sizeof job.path - 1) < 0) abort();
        unlink("link");
        $rest
        $next(job.path, job.mode);
        """,
        inputs=("path",),
    ),
]
