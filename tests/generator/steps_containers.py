"""Steps that keep the values in containers, or move them as plain bytes."""

from .step import Step

_FILL = """
        $job *jobs = allocate(4 * sizeof *jobs);
        for (int i = 0; i < 4; i++) {
          jobs[i].id = 4 - i;
          strcpy(jobs[i].path, i == 1 ? path : "other");
          jobs[i].mode = i == 1 ? mode : 0;
        }"""
_ORDER = """
        static int order_$n(const void *a, const void *b) {
          return ((const $job *)a)->id - ((const $job *)b)->id;
        }
        """
_NEW_JOB = """
        $job *job = allocate(sizeof *job);
        strcpy(job->path, path);
        job->mode = mode;"""

STEPS = [
    Step(
        "linked-list",
        """
        struct node_$n *head = NULL;
        for (int i = 0; i < 3; i++) {
          struct node_$n *node = malloc(sizeof *node);
          *node = (struct node_$n){head, strdup(i ? "other" : path), i ? 0 : mode};
          head = node;
        }
        $rest
        while (head) {
          struct node_$n *node = head;
          head = node->next;
          if (!head) $next(node->path, node->mode);
          free(node->path);
          free(node);
        }
        """,
        "struct node_$n { struct node_$n *next; char *path; mode_t mode; };",
    ),
    Step(
        "generic-list",
        _NEW_JOB
        + """
        struct cell *list = NULL;
        list_push(&list, job);
        $rest
        $job *first = list_pop(&list);
        $next(first->path, first->mode);
        free(first);
        """,
    ),
    Step(
        "hash-table",
        _NEW_JOB
        + """
        table_put(&table_$n, "job", job);
        $rest
        $job *found = table_take(&table_$n, "job");
        $next(found->path, found->mode);
        free(found);
        """,
        "static struct table table_$n;",
    ),
    Step(
        "hash-table-of-words",
        """
        struct table table = {0};
        table_put(&table, "path", duplicate(path));
        table_put(&table, "mode", (void *)(uintptr_t)mode);
        $rest
        char *found = table_take(&table, "path");
        $next(found, (mode_t)(uintptr_t)table_take(&table, "mode"));
        free(found);
        """,
    ),
    Step(
        "pool",
        """
        struct pool pool = {0};
        strcpy(pool_take(&pool, 12), "other");
        $job *job = pool_take(&pool, sizeof *job);
        char *copy = strcpy(pool_take(&pool, strlen(path) + 1), path);
        job->mode = mode;
        $rest
        $next(copy, job->mode);
        pool_release(&pool);
        """,
    ),
    Step(
        "free-list",
        """
        long *counters = slot_take();
        for (int i = 0; i < 16; i++) counters[i] = i;
        slot_give_back(counters);
        $job *job = slot_take();
        strcpy(job->path, path);
        job->mode = mode;
        $rest
        $next(job->path, job->mode);
        slot_give_back(job);
        """,
    ),
    Step(
        "vector",
        """
        struct vector jobs = {.width = sizeof($job)};
        $job job = {.mode = mode}, other = {0};
        strcpy(job.path, path);
        vector_push(&jobs, &job);
        $rest
        for (int i = 0; i < 40; i++) vector_push(&jobs, &other);
        $job *first = vector_at(&jobs, 0);
        $next(first->path, first->mode);
        free(jobs.items);
        """,
    ),
    Step(
        "realloc",
        _NEW_JOB
        + """
        for (int count = 2; count < 5000; count *= 8) {
          job = realloc(job, count * sizeof *job);
          job[count - 1] = job[0];
        }
        $rest
        $next(job[1023].path, job[15].mode);
        free(job);
        """,
    ),
    Step(
        "ring-buffer",
        """
        $job *in = &ring_$n.jobs[ring_$n.head++ % 4];
        strcpy(in->path, path);
        in->mode = mode;
        $rest
        $job out = ring_$n.jobs[ring_$n.tail++ % 4];
        $next(out.path, out.mode);
        """,
        "struct { unsigned head, tail; $job jobs[4]; } ring_$n = {.head = 3, .tail = 3};",
    ),
    Step(
        "qsort-then-rest",
        _FILL
        + """
        qsort(jobs, 4, sizeof *jobs, order_$n);
        $rest
        $job key = {.id = 3}, *found = bsearch(&key, jobs, 4, sizeof *jobs, order_$n);
        $next(found->path, found->mode);
        free(jobs);
        """,
        _ORDER,
    ),
    Step(
        "rest-then-qsort",
        _FILL
        + """
        $rest
        qsort(jobs, 4, sizeof *jobs, order_$n);
        $next(jobs[2].path, jobs[2].mode);
        free(jobs);
        """,
        _ORDER,
    ),
    Step(
        "swap-loop",
        _FILL
        + """
        swap_bytes(&jobs[1], &jobs[3], sizeof *jobs);
        $rest
        swap_bytes(&jobs[0], &jobs[3], sizeof *jobs);
        $next(jobs[0].path, jobs[0].mode);
        free(jobs);
        """,
    ),
    Step(
        "insertion-sort",
        _FILL
        + """
        $rest
        for (int i = 1; i < 4; i++) {
          $job moved = jobs[i];
          int at = i;
          for (; at && jobs[at - 1].id > moved.id; at--) jobs[at] = jobs[at - 1];
          jobs[at] = moved;
        }
        $next(jobs[2].path, jobs[2].mode);
        free(jobs);
        """,
    ),
    Step(
        "memmove",
        _FILL
        + """
        $rest
        memmove(jobs, jobs + 1, 3 * sizeof *jobs);
        $next(jobs->path, jobs->mode);
        free(jobs);
        """,
    ),
    Step(
        "copy-loop",
        _NEW_JOB
        + """
        $job middle, last;
        copy_bytes(&middle, job, sizeof middle);
        free(job);
        $rest
        copy_bytes(&last, &middle, sizeof last);
        $next(last.path, last.mode);
        """,
    ),
    Step(
        "packed-bytes",
        """
        struct buffer packet = {0};
        buffer_add(&packet, "J", 1);
        buffer_add(&packet, &mode, sizeof mode);
        buffer_add(&packet, path, strlen(path) + 1);
        $rest
        mode_t unpacked;
        memcpy(&unpacked, packet.bytes + 1, sizeof unpacked);
        $next(packet.bytes + 1 + sizeof unpacked, unpacked);
        free(packet.bytes);
        """,
    ),
    Step(
        "tsearch",
        """
        void *root = NULL;
        $job *job = allocate(sizeof *job), key = {0};
        $job *added = *($job **)tsearch(job, &root, order_$n);
        strcpy(job->path, path);
        added->mode = mode;
        $rest
        $job *found = *($job **)tfind(&key, &root, order_$n);
        $next(found->path, job->mode);
        tdestroy(root, free);
        """,
        _ORDER,
    ),
    Step(
        "hsearch",
        _NEW_JOB
        + """
        hcreate(8);
        hsearch((ENTRY){"job", job}, ENTER);
        $rest
        $job *found = hsearch((ENTRY){"job", NULL}, FIND)->data;
        hdestroy();
        $next(found->path, found->mode);
        free(found);
        """,
    ),
]
