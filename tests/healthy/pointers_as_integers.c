// Arguments are written through pointers that an analysis easily loses: tagged, stored as offsets,
// recovered from an inner member, computed from a table of field offsets, or of a "base" type.
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

struct Link {
  uintptr_t neighbours;  // The previous node's address, XORed with the next one's.
};
struct Base {
  int kind;
  mode_t mode;
};
struct Node {
  int kind;
  mode_t mode;
  size_t length;
  struct Link link;
  ptrdiff_t to_name;
  char storage[];
};

static const struct Setting {
  size_t offset, size, value;
} kSettings[] = {{offsetof(struct Node, length), 8, 12288}, {offsetof(struct Node, mode), 4, 0644}};

static struct Node* make_node(const char* name) {
  const uintptr_t block = (uintptr_t)malloc(sizeof(struct Node) + 128);
  struct Node* node = (struct Node*)((block + 63) & ~(uintptr_t)63);
  *node = (struct Node){.mode = 0600, .length = 4096};
  node->to_name = strcpy(node->storage + 5, name) - (char*)&node->to_name;
  return node;
}

static void use(struct Node* node) {
  MAP_AND_TOUCH(node->length, PROT_READ);
  CREATE_AND_CHMOD((char*)&node->to_name + node->to_name, node->mode);
}

int main(void) {
  struct Node *first = make_node("first"), *second = make_node("second");
  first->link.neighbours = (uintptr_t)&second->link ^ (uintptr_t)first;
  struct Link* link = (struct Link*)(first->link.neighbours ^ (uintptr_t)first);
  ((struct Node*)((char*)link - offsetof(struct Node, link)))->length = 8192;
  use(second);

  const volatile uintptr_t tagged = (uintptr_t)first | 3;
  ((struct Base*)(tagged & ~(uintptr_t)7))->mode = 0640;
  use(first);

  for (const volatile struct Setting* each = kSettings; each != kSettings + 2; each++) {
    char* field = (char*)second + each->offset;
    if (each->size == 8) *(size_t*)field = each->value;
    if (each->size == 4) *(unsigned*)field = (unsigned)each->value;
  }
  use(second);

  char text[32];
  void* parsed = NULL;
  snprintf(text, sizeof text, "%p", (void*)&first->length);
  CHECK(sscanf(text, "%p", &parsed) == 1);
  *(size_t*)parsed = 20480;
  use(first);
  puts("ok");
  return 0;
}
