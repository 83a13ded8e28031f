"""Steps that keep the values in variables, structs and unions."""

from .step import Step

STEPS = [
    Step(
        "globals",
        """
        strcpy(path_$n, path);
        mode_$n = mode;
        $rest
        $next(path_$n, mode_$n);
        """,
        "char path_$n[32];\nmode_t mode_$n;",
    ),
    Step(
        "heap-struct",
        """
        $job *job = calloc(1, sizeof *job);
        strcpy(job->path, path);
        job->mode = mode;
        $rest
        $next(job->path, job->mode);
        free(job);
        """,
    ),
    Step(
        "nested-struct",
        """
        struct server_$n *server = allocate(sizeof *server);
        server->site.owner = server;
        strcpy(server->site.job.path, path);
        server->site.job.mode = mode;
        $rest
        const $job *job = &server->site.owner->site.job;
        $next(job->path, job->mode);
        free(server);
        """,
        """
        struct server_$n {
          short port;
          struct { struct server_$n *owner; $job job; } site;
        };
        """,
    ),
    Step(
        "by-value",
        """
        use_$n(make_$n(path, mode));
        """,
        """
        NOINLINE static $job make_$n(const char *path, mode_t mode) {
          $job job = {.id = 1, .mode = mode};
          strcpy(job.path, path);
          return job;
        }
        NOINLINE static void use_$n($job job) {
          $rest
          $next(job.path, job.mode);
        }
        """,
    ),
    Step(
        "small-by-value",
        """
        saved_$n = make_$n(path, mode);
        $rest
        use_$n(saved_$n);
        """,
        """
        struct pair_$n { const char *path; int flags; mode_t mode; } saved_$n;
        NOINLINE static struct pair_$n make_$n(const char *path, mode_t mode) {
          return (struct pair_$n){path, 3, mode};
        }
        NOINLINE static void use_$n(struct pair_$n pair) { $next(pair.path, pair.mode); }
        """,
    ),
    Step(
        "struct-assignment",
        """
        $job *first = malloc(sizeof *first);
        *first = ($job){.mode = mode};
        strcpy(first->path, path);
        current_$n = *first;
        free(first);
        $rest
        $job last = current_$n;
        $next(last.path, last.mode);
        """,
        "$job current_$n;",
    ),
    Step(
        "array-of-structs",
        """
        for (int i = 0; i < 5; i++) {
          jobs_$n[i].id = i;
          strcpy(jobs_$n[i].path, i == 3 ? path : "other");
          jobs_$n[i].mode = i == 3 ? mode : 0;
        }
        $rest
        for ($job *job = jobs_$n; job < jobs_$n + 5; job++)
          if (job->mode) $next(job->path, job->mode);
        """,
        "$job jobs_$n[5];",
    ),
    Step(
        "void-handle",
        """
        void *handle = open_$n(path, mode);
        $rest
        $next(path_of_$n(handle), mode_of_$n(handle));
        free(handle);
        """,
        """
        NOINLINE static void *open_$n(const char *path, mode_t mode) {
          $job *job = allocate(sizeof *job);
          strcpy(job->path, path);
          job->mode = mode;
          return job;
        }
        static const char *path_of_$n(void *handle) { return (($job *)handle)->path; }
        static mode_t mode_of_$n(void *handle) { return (($job *)handle)->mode; }
        """,
    ),
    Step(
        "offsetof-table",
        """
        $job *job = allocate(sizeof *job);
        int id = 7;
        set_$n(job, "id", &id);
        set_$n(job, "path", path);
        set_$n(job, "mode", &mode);
        $rest
        $next(job->path, job->mode);
        free(job);
        """,
        """
        static void set_text_$n(void *field, const void *value) { strcpy(field, value); }
        static void set_number_$n(void *field, const void *value) {
          *(unsigned *)field = *(const unsigned *)value;
        }
        static const struct {
          const char *name;
          size_t offset;
          void (*set)(void *, const void *);
        } options_$n[] = {
          {"id", offsetof($job, id), set_number_$n},
          {"path", offsetof($job, path), set_text_$n},
          {"mode", offsetof($job, mode), set_number_$n},
        };
        NOINLINE static void set_$n(void *settings, const char *name, const void *value) {
          for (int i = 0; i < 3; i++)
            if (!strcmp(options_$n[i].name, name))
              options_$n[i].set((char *)settings + options_$n[i].offset, value);
        }
        """,
    ),
    Step(
        "container-of",
        """
        struct queued_$n *queued = allocate(sizeof *queued);
        strcpy(queued->job.path, path);
        queued->job.mode = mode;
        struct link queue = {&queue, &queue};
        link_after(&queue, &queued->link);
        $rest
        struct queued_$n *first = (void *)((char *)queue.next - offsetof(struct queued_$n, link));
        $next(first->job.path, first->job.mode);
        free(first);
        """,
        "struct queued_$n { $job job; struct link link; };",
    ),
    Step(
        "base-struct",
        """
        struct derived_$n *derived = allocate(sizeof *derived);
        struct base_$n *base = &derived->base;
        init_$n(base, mode);
        strcpy(derived->path, path);
        $rest
        $next(((struct derived_$n *)base)->path, derived->base.mode);
        free(base);
        """,
        """
        struct base_$n { int references; mode_t mode; };
        struct derived_$n { struct base_$n base; char path[32]; };
        NOINLINE static void init_$n(struct base_$n *base, mode_t mode) {
          base->references = 1;
          base->mode = mode;
        }
        """,
    ),
    Step(
        "flexible-array",
        """
        size_t size = strlen(path) + 1;
        struct entry_$n *entry = allocate(sizeof *entry + size);
        entry->mode = mode;
        memcpy(entry->path, path, size);
        $rest
        $next(entry->path, entry->mode);
        free(entry);
        """,
        "struct entry_$n { long hits; mode_t mode; char path[]; };",
    ),
    Step(
        "tagged-union",
        """
        struct value_$n *values = allocate(3 * sizeof *values);
        for (int i = 0; i < 3; i++) values[i].as.real = 0.5 * i;
        values[1].tag = 't';
        strcpy(values[1].as.text, path);
        values[2].tag = 'n';
        values[2].as.number = mode;
        $rest
        struct value_$n top = values[2];
        if (top.tag == 'n') $next(values[1].as.text, (mode_t)top.as.number);
        free(values);
        """,
        "struct value_$n { char tag; union { double real; long number; char text[32]; } as; };",
    ),
    Step(
        "union-of-views",
        """
        memset(message_$n.bytes, 0, sizeof message_$n.bytes);
        strcpy(message_$n.job.path, path);
        message_$n.job.mode = mode;
        $rest
        union message_$n copy;
        memcpy(copy.bytes, message_$n.bytes, sizeof copy.bytes);
        $next(copy.job.path, copy.job.mode);
        """,
        "union message_$n { $job job; unsigned char bytes[sizeof($job)]; } message_$n;",
    ),
    Step(
        "bit-fields",
        """
        bits_$n.mode = mode;
        bits_$n.used = 1;
        bits_$n.path = path;
        $rest
        bits_$n.visits++;
        $next(bits_$n.path, bits_$n.mode);
        """,
        # The mode starts on a byte and has zeros after it, so that a search of memory finds it.
        """
        struct {
          unsigned long used : 1, rank : 7, mode : 20, spare : 12, visits : 24;
          const char *path;
        } bits_$n;
        """,
    ),
    Step(
        "out-parameters",
        """
        char *copy;
        mode_t kept;
        fetch_$n(path, mode, &copy, &kept);
        $rest
        $next(copy, kept);
        free(copy);
        """,
        """
        NOINLINE void fetch_$n(const char *path, mode_t mode, char **copy, mode_t *kept) {
          *copy = duplicate(path);
          *kept = mode;
        }
        """,
    ),
    Step(
        "arithmetic",
        """
        $job *job = allocate(sizeof *job);
        strcpy(job->path, path);
        job->mode = mode & ~mask_$n;
        $rest
        mode_t result = job->mode & S_IFMT;
        for (int shift = 0; shift < 9; shift += 3) result |= (job->mode >> shift & 7) << shift;
        $next(job->path, result);
        free(job);
        """,
        "mode_t mask_$n = 011;",
    ),
]
