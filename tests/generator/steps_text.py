"""Steps that copy, format and parse the values as text. A mode is always written in octal."""

from .step import Step

STEPS = [
    Step(
        "strdup",
        """
        $job *job = allocate(sizeof *job);
        char *first = strdup(path);
        job->mode = mode;
        $rest
        char *second = strndup(first, 31);
        free(first);
        $next(second, job->mode);
        free(second);
        free(job);
        """,
    ),
    Step(
        "strcat",
        """
        $job job = {.mode = mode};
        strcat(job.path, "./");
        strncat(job.path, path, sizeof job.path - 3);
        $rest
        char last[32];
        strncpy(last, strrchr(job.path, '/') + 1, sizeof last);
        $next(last, job.mode);
        """,
    ),
    Step(
        "stpcpy",
        """
        $job *job = allocate(sizeof *job);
        char *end = stpcpy(job->path, "./");
        *(char *)mempcpy(end, path, strlen(path)) = 0;
        job->mode = mode;
        $rest
        $next(basename(job->path), job->mode);
        free(job);
        """,
    ),
    Step(
        "string-loop",
        """
        $job job = {.mode = mode};
        copy_text(job.path, path, sizeof job.path);
        $rest
        char lower[32], *to = lower;
        for (const char *from = job.path; *from; from++) *to++ = tolower((unsigned char)*from);
        *to = 0;
        $next(lower, job.mode);
        """,
    ),
    Step(
        "counted-string",
        """
        struct counted_$n *text = allocate(sizeof *text);
        text->length = strlen(path);
        text->bytes = memcpy(allocate(text->length), path, text->length);
        text->mode = mode;
        $rest
        char ended[32];
        snprintf(ended, sizeof ended, "%.*s", (int)text->length, text->bytes);
        $next(ended, text->mode);
        free(text->bytes);
        free(text);
        """,
        "struct counted_$n { size_t length; char *bytes; mode_t mode; };",
    ),
    Step(
        "snprintf-sscanf",
        """
        char line[64], name[32];
        mode_t parsed;
        snprintf(line, sizeof line, "%s %o", path, mode);
        $rest
        if (sscanf(line, "%31s %o", name, &parsed) == 2) $next(name, parsed);
        """,
    ),
    Step(
        "sscanf-then-rest",
        """
        char line[64];
        $job job;
        sprintf(line, "mode=%o path=%s", mode, path);
        if (sscanf(line, "mode=%o path=%31s", &job.mode, job.path) != 2) abort();
        $rest
        $next(job.path, job.mode);
        """,
    ),
    Step(
        "asprintf-strtol",
        """
        char *line, *end;
        if (asprintf(&line, "%o:%s:comment", mode, path) < 0) abort();
        $rest
        mode_t parsed = strtol(line, &end, 8);
        *strchr(++end, ':') = 0;
        $next(end, parsed);
        free(line);
        """,
    ),
    Step(
        "strtok",
        """
        char line[64];
        sprintf(line, "chmod %o %s\\n", mode, path);
        strtok(line, " ");
        char *number = strtok(NULL, " "), *name = strtok(NULL, " ");
        name[strcspn(name, "\\n")] = 0;
        $rest
        $next(name, strtoul(number, NULL, 8));
        """,
    ),
    Step(
        "strtok-r",
        """
        char *state;
        snprintf(line_$n, sizeof line_$n, "%s,,%o", path, mode);
        $rest
        char *name = strtok_r(line_$n, ",", &state);
        $next(name, strtoul(strtok_r(NULL, ",", &state), NULL, 8));
        """,
        "static char line_$n[64];",
    ),
    Step(
        "strsep",
        """
        char *line = allocate(64), *left = line, *fields[3];
        snprintf(line, 64, "x:%s:%o", path, mode);
        $rest
        for (int i = 0; i < 3; i++) fields[i] = strsep(&left, ":");
        $next(fields[1], strtoul(fields[2], NULL, 8));
        free(line);
        """,
    ),
    Step(
        "own-parser",
        """
        char digits[12], *first = digits + sizeof digits;
        *--first = 0;
        for (mode_t left = mode; left; left /= 8) *--first = '0' + left % 8;
        char *copy = duplicate(path);
        $rest
        $next(copy, parse_octal(first));
        free(copy);
        """,
    ),
    Step(
        "template",
        """
        char number[12];
        sprintf(number, "%o", mode);
        char *name = duplicate(path);
        const char *variables[] = {number, name};
        $rest
        struct buffer line = {0};
        for (const char *at = "%0 %1"; *at; at++) {
          if (*at == '%') {
            const char *value = variables[*++at - '0'];
            buffer_add(&line, value, strlen(value));
          } else {
            buffer_add(&line, at, 1);
          }
        }
        buffer_add(&line, "", 1);
        $next(strchr(line.bytes, ' ') + 1, parse_octal(line.bytes));
        free(line.bytes);
        free(name);
        """,
    ),
    Step(
        "vsnprintf-wrapper",
        """
        char name[32], number[12];
        format(name, sizeof name, "%s", path);
        format(number, sizeof number, "%o", mode);
        $rest
        char last[32];
        format(last, sizeof last, "%s%s", "", name);
        $next(last, strtoul(number, NULL, 8));
        """,
    ),
    Step(
        "own-va-arg",
        """
        $job job;
        fill_$n(&job, "ipm", 4, path, mode);
        $rest
        char *joined = concatenate("", job.path, (char *)NULL);
        $next(joined, job.mode);
        free(joined);
        """,
        """
        static void fill_$n($job *job, const char *fields, ...) {
          va_list values;
          va_start(values, fields);
          for (; *fields; fields++) {
            if (*fields == 'i') job->id = va_arg(values, int);
            if (*fields == 'p') strcpy(job->path, va_arg(values, const char *));
            if (*fields == 'm') job->mode = va_arg(values, mode_t);
          }
          va_end(values);
        }
        """,
    ),
]
