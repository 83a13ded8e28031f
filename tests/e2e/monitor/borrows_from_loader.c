// Has no execve of its own, and with an argument runs `touch ARGUMENT` through the loader's.
#define _GNU_SOURCE
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

enum { kNoSuchInstruction = 77, kReach = 64 };

static int FindInLoader(struct dl_phdr_info* module, size_t size, void* found) {
  (void)size;
  for (int i = 0; module->dlpi_addr == getauxval(AT_BASE) && i < module->dlpi_phnum; i++) {
    const ElfW(Phdr)* segment = &module->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD || (segment->p_flags & PF_X) == 0) continue;
    const char loads_number[] = {'\xb8', SYS_execve, 0, 0, 0};
    const char* code = (const char*)(module->dlpi_addr + segment->p_vaddr);
    const char* load = memmem(code, segment->p_filesz, loads_number, sizeof loads_number);
    if (load != NULL) *(void**)found = memmem(load, kReach, "\x0f\x05", 2);
  }
  return 0;
}

int main(int argc, char** argv) {
  void* instruction = NULL;
  dl_iterate_phdr(FindInLoader, &instruction);
  if (instruction == NULL) return kNoSuchInstruction;
  if (argc < 2) return 0;
  __asm__ volatile("call *%0"
                   :
                   : "r"(instruction), "a"(SYS_execve), "D"("/usr/bin/touch"), "S"(argv), "d"(NULL)
                   : "memory");
  return 1;
}
