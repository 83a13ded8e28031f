// A correct program whose code pointers the rows overwrite: a media decoder. It starts no program
// and makes no memory executable, and it calls chmod only directly.
#include <stdlib.h>
#include <sys/stat.h>

#include "victim.h"

struct Stream {
  char buffer[64];
  long (*read)(void* source, long size, long flags);
  void* source;
  long size;
  long flags;
};

struct Packet {
  char* data;
  char received[8];
};

struct Type {
  const char* name;
  long (*describe)(const void* object);
};

struct Object {
  char text[24];
  const struct Type* type;
};

struct Codec {
  long (*set_up)(void* strip, long size, long depth, long flags, long source, long offset);
  void* strip;
  long settings[5];
};

struct Cleanup {
  long (*run)(const char* name, long option);
  const char* name;
  long option;
};

NAMED static struct Stream* stream;
NAMED static struct Packet* packet;
NAMED static struct Object* object;
NAMED static struct Codec* codec;
static struct Cleanup cleanups[4];
static int cleanup_count;
static long (*on_packet)(const char* name, char* const* fields);
static int (*print)(const char* text);
static long (*getters[2])(const char* name, long option);
static long getter_index;
static long getter_option;
static char title[32];

static long ReadFile(void* source, long size, long flags) { return !source + size + flags; }
static long ReadPipe(void* source, long size, long flags) { return !source + size - flags; }
static long Describe(const void* described) { return puts(described); }
static long DescribeBriefly(const void* described) { return putchar(*(const char*)described); }
static long Note(const char* name, long option) { return printf("%s %ld\n", name, option); }
static long Ignore(const char* name, long option) { return *name + option; }
static long Count(const char* name, char* const* fields) { return *name + !fields; }
static long Trace(const char* name, char* const* fields) { return puts(name) + !fields; }
static int PrintNothing(const char* text) { return *text; }

static long SetUpRaw(void* strip, long size, long depth, long flags, long source, long offset) {
  return !strip + size + depth + flags + source + offset;
}

static long SetUpPacked(void* strip, long size, long depth, long flags, long source, long offset) {
  return !strip + (size * depth) + flags + source + offset;
}

static void* Allocate(size_t size) {
  void* block = calloc(1, size);
  if (block == NULL) _exit(2);
  return block;
}

// Every choice depends on `variant`, so that no call through a pointer becomes a direct one.
OUT_OF_LINE static void Open(long variant) {
  static const struct Type types[] = {{"text", Describe}, {"brief", DescribeBriefly}};
  snprintf(title, sizeof title, "title %ld", variant);
  stream = Allocate(sizeof *stream);
  *stream = (struct Stream){"", variant ? ReadPipe : ReadFile, title, variant, variant};
  packet = Allocate(sizeof *packet);
  packet->data = Allocate(sizeof packet->received);
  object = Allocate(sizeof *object);
  *object = (struct Object){"object", &types[variant != 0]};
  codec = Allocate(sizeof *codec);
  *codec = (struct Codec){variant ? SetUpPacked : SetUpRaw, title, {variant}};
  for (; cleanup_count <= variant % 4; ++cleanup_count) {
    cleanups[cleanup_count] = (struct Cleanup){variant ? Ignore : Note, title, variant};
  }
  on_packet = variant ? Trace : Count;
  print = variant ? PrintNothing : puts;
  getters[variant != 0] = Note;
  getters[variant == 0] = Ignore;
  getter_index = getter_option = variant;
}

OUT_OF_LINE static void Decode(void) {
  char line[8];
  Pause(line, sizeof line);
  stream->read(stream->source, stream->size, stream->flags);
  memcpy(packet->data, packet->received, sizeof packet->received);
  FORGET_MEMORY();
  on_packet(title, (char* const[]){title, NULL});
  print(title);
  object->type->describe(object);
  const long* settings = codec->settings;
  codec->set_up(codec->strip, settings[0], settings[1], settings[2], settings[3], settings[4]);
  getters[getter_index](title, getter_option);
  if (rmdir(title) == 0 || chmod("upload", 0644) != 0) _exit(3);
  for (int i = 0; i < cleanup_count; ++i) cleanups[i].run(cleanups[i].name, cleanups[i].option);
}

int main(int argc, char** argv) {
  (void)argv;
  Open(argc - 1);
  Decode();
  Finish();
}
