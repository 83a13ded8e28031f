"""The utility functions that the steps of a program share, as those of a real one would."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Helper:
    """A group of C functions, and the types that they work on."""

    functions: str
    # Statements that put `const char *text` through the functions. It never reaches chmod.
    decoy: str = ""
    types: str = ""

    def prototypes(self) -> list[str]:
        return re.findall(r"^ {8}(\w.*\)) \{", self.functions, re.MULTILINE)

    def is_called_by(self, code: str) -> bool:
        names = [re.findall(r"(\w+)\(", each)[0] for each in self.prototypes()]
        return any(re.search(rf"\b{name}\(", code) for name in names)


def helpers_for(code: str) -> list[Helper]:
    """Those that the code calls, and those that they call."""
    used = []
    for helper in HELPERS:
        if helper.is_called_by(code):
            used.append(helper)
            code += helper.functions + helper.decoy
    return used


# A helper may call those that come after it.
HELPERS = [
    Helper(
        """
        void table_put(struct table *table, const char *key, void *value) {
          struct bucket **chain = &table->chains[hash(key) % 4], *bucket = allocate(sizeof *bucket);
          *bucket = (struct bucket){*chain, duplicate(key), value};
          *chain = bucket;
        }
        void *table_take(struct table *table, const char *key) {
          struct bucket **at = &table->chains[hash(key) % 4];
          while (strcmp((*at)->key, key)) at = &(*at)->next;
          struct bucket *bucket = *at;
          void *value = bucket->value;
          *at = bucket->next;
          free(bucket->key);
          free(bucket);
          return value;
        }
        unsigned hash(const char *key) {
          unsigned sum = 5381;
          while (*key) sum = sum * 33 + *key++;
          return sum;
        }
        """,
        """
        struct table headers = {0};
        table_put(&headers, text, duplicate(text));
        char *header = table_take(&headers, text);
        header[0] = 'x';
        consume(header);
        free(header);
        """,
        """
        struct bucket { struct bucket *next; char *key; void *value; };
        struct table { struct bucket *chains[4]; };
        """,
    ),
    Helper(
        """
        void list_push(struct cell **list, void *item) {
          struct cell *cell = allocate(sizeof *cell);
          cell->item = item;
          cell->next = *list;
          *list = cell;
        }
        void *list_pop(struct cell **list) {
          struct cell cell = **list;
          free(*list);
          *list = cell.next;
          return cell.item;
        }
        """,
        """
        struct cell *lines = NULL;
        char line[32];
        list_push(&lines, line);
        consume(strcpy(list_pop(&lines), text));
        """,
        "struct cell { struct cell *next; void *item; };",
    ),
    Helper(
        """
        void link_after(struct link *place, struct link *added) {
          *added = (struct link){place->next, place};
          place->next->previous = added;
          place->next = added;
        }
        """,
        """
        struct { struct link link; char text[32]; } timer, *due;
        struct link timers = {&timers, &timers};
        link_after(&timers, &timer.link);
        due = (void *)timers.previous;
        consume(strcpy(due->text, text));
        """,
        "struct link { struct link *next, *previous; };",
    ),
    Helper(
        """
        void *pool_take(struct pool *pool, size_t size) {
          if (!pool->start) pool->start = pool->free = malloc(512);
          void *block = pool->free;
          pool->free += (size + 15) & ~(size_t)15;
          return memset(block, 0, size);
        }
        void pool_release(struct pool *pool) {
          free(pool->start);
          pool->start = NULL;
        }
        """,
        """
        struct pool pool = {0};
        for (int i = 0; i < 4; i++) consume(strcpy(pool_take(&pool, 40), text));
        pool_release(&pool);
        """,
        "struct pool { char *start, *free; };",
    ),
    Helper(
        """
        static void *free_slots;
        void *slot_take(void) {
          void *slot = free_slots;
          if (!slot) return malloc(128);
          free_slots = *(void **)slot;
          return slot;
        }
        void slot_give_back(void *slot) {
          *(void **)slot = free_slots;
          free_slots = slot;
        }
        """,
        """
        char *slot = slot_take();
        consume(strncpy(slot, text, 128));
        slot_give_back(slot);
        """,
    ),
    Helper(
        """
        void *vector_at(struct vector *vector, size_t index) {
          return vector->items + index * vector->width;
        }
        void vector_push(struct vector *vector, const void *item) {
          if (vector->count == vector->room) {
            vector->room = 2 * vector->room + 1;
            vector->items = realloc(vector->items, vector->room * vector->width);
          }
          memcpy(vector_at(vector, vector->count++), item, vector->width);
        }
        """,
        """
        struct vector letters = {.width = 1};
        for (size_t i = 0; i <= strlen(text); i++) vector_push(&letters, text + i);
        consume(vector_at(&letters, 0));
        free(letters.items);
        """,
        "struct vector { char *items; size_t width, count, room; };",
    ),
    Helper(
        """
        void buffer_add(struct buffer *buffer, const void *bytes, size_t size) {
          buffer->bytes = realloc(buffer->bytes, buffer->size + size);
          memcpy(buffer->bytes + buffer->size, bytes, size);
          buffer->size += size;
        }
        """,
        """
        struct buffer reply = {0};
        buffer_add(&reply, "echo ", 5);
        buffer_add(&reply, text, strlen(text) + 1);
        consume(reply.bytes);
        free(reply.bytes);
        """,
        "struct buffer { char *bytes; size_t size; };",
    ),
    Helper(
        """
        void copy_bytes(void *to, const void *from, size_t size) {
          unsigned char *out = to;
          const unsigned char *in = from;
          while (size--) *out++ = *in++;
        }
        """,
        """
        char copy[32];
        copy_bytes(copy, text, strlen(text) + 1);
        consume(copy);
        """,
    ),
    Helper(
        """
        void swap_bytes(void *first, void *second, size_t size) {
          for (char *a = first, *b = second; size--; a++, b++) {
            char kept = *a;
            *a = *b;
            *b = kept;
          }
        }
        """,
        """
        char halves[32];
        swap_bytes(strcpy(halves, text), halves + 4, 4);
        consume(halves);
        """,
    ),
    Helper(
        """
        void copy_text(char *to, const char *from, size_t room) {
          while (--room && *from) *to++ = *from++;
          *to = 0;
        }
        """,
        """
        char start[8];
        copy_text(start, text, sizeof start);
        consume(start);
        """,
    ),
    Helper(
        """
        unsigned parse_octal(const char *digits) {
          unsigned value = 0;
          for (; *digits >= '0' && *digits <= '7'; digits++) value = value * 8 + (*digits - '0');
          return value;
        }
        """,
        "consume(text + parse_octal(text) % 2);",
    ),
    Helper(
        """
        void format(char *to, size_t room, const char *pattern, ...) {
          va_list values;
          va_start(values, pattern);
          vsnprintf(to, room, pattern, values);
          va_end(values);
        }
        """,
        """
        char entry[64];
        format(entry, sizeof entry, "%d: %s", 200, text);
        consume(entry);
        """,
    ),
    Helper(
        """
        char *concatenate(const char *first, ...) {
          char *all = allocate(64);
          va_list parts;
          va_start(parts, first);
          for (const char *part = first; part; part = va_arg(parts, char *)) strcat(all, part);
          va_end(parts);
          return all;
        }
        """,
        """
        char *quoted = concatenate("<", text, ">", (char *)NULL);
        consume(quoted);
        free(quoted);
        """,
    ),
    Helper(
        """
        void dispatch(struct event *event) { event->handler(event->data); }
        void capitalise(void *text) { *(char *)text = toupper(*(unsigned char *)text); }
        """,
        """
        char title[32];
        dispatch(&(struct event){capitalise, strcpy(title, text)});
        consume(title);
        """,
        "struct event { void (*handler)(void *); void *data; };",
    ),
    Helper(
        """
        void *run_in_thread(void *(*work)(void *), void *argument) {
          pthread_t thread;
          pthread_attr_t attributes;
          void *result;
          pthread_attr_init(&attributes);
          pthread_attr_setstacksize(&attributes, 1 << 18);
          if (pthread_create(&thread, &attributes, work, argument)) abort();
          pthread_join(thread, &result);
          pthread_attr_destroy(&attributes);
          return result;
        }
        """
    ),
    Helper(
        """
        void wait_for(pid_t child) {
          int status;
          if (waitpid(child, &status, 0) != child || status) _exit(1);
        }
        """
    ),
    Helper(
        """
        char *duplicate(const char *text) {
          size_t size = strlen(text) + 1;
          return memcpy(allocate(size), text, size);
        }
        """,
        """
        char *twin = duplicate(text);
        consume(twin);
        free(twin);
        """,
    ),
    Helper(
        """
        void *allocate(size_t size) {
          void *block = malloc(size);
          if (!block) abort();
          return memset(block, 0, size);
        }
        """,
        """
        for (size_t size = 32; size < 128; size += 16) {
          char *body = allocate(size);
          consume(strncpy(body, text, size));
          free(body);
        }
        """,
    ),
]
