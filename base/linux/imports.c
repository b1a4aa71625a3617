// A library calls the C library through a table of addresses, which the loader has filled in. Two of them are changed.
#include "base/os.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// ctime() reads TZ at every call.
static char *time_as_text(const time_t *time) {
    static _Thread_local char text[32];
    struct tm parts;
    return os_adopted_environment() ? asctime_r(gmtime_r(time, &parts), text) : ctime(time);
}

// The loader has relocated these addresses already, except where the dynamic section is read-only.
static const void *dynamic_entry(const struct link_map *object, int64_t tag, bool is_address) {
    const ElfW(Dyn) *entry = object->l_ld;
    while (entry->d_tag != tag && entry->d_tag != DT_NULL)
        entry++;
    uintptr_t value = entry->d_tag == tag ? entry->d_un.d_ptr : 0;
    return (const void *)(value && is_address && value < object->l_addr ? object->l_addr + value : value);
}

// The page stays writable, as it may hold data too.
static bool redirect_imports(const struct link_map *object, int64_t table_tag, int64_t size_tag) {
    const ElfW(Sym) *symbols = dynamic_entry(object, DT_SYMTAB, true);
    const char *names = dynamic_entry(object, DT_STRTAB, true);
    const ElfW(Rela) *table = dynamic_entry(object, table_tag, true);
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), size = (uintptr_t)dynamic_entry(object, size_tag, false);
    for (size_t i = 0; i < size / sizeof *table; i++) {
        const char *name = names + symbols[ELF64_R_SYM(table[i].r_info)].st_name;
        uintptr_t slot = object->l_addr + table[i].r_offset;
        uintptr_t stand_in = !strcmp(name, "getenv")  ? (uintptr_t)os_variable
                             : !strcmp(name, "ctime") ? (uintptr_t)time_as_text
                                                      : 0;
        if (stand_in && mprotect((void *)(slot - slot % page), page, PROT_READ | PROT_WRITE) != 0)
            return false;
        if (stand_in)
            *(atomic_uintptr_t *)slot = stand_in;
    }
    return true;
}

bool os_share_adopted_environment(void (*function)(void)) {
    Dl_info about;
    struct link_map *object = NULL;
    tzset(); // or the first gmtime_r would read TZ
    // The library outlives this one otherwise.
    if (dladdr((void *)time_as_text, &about))
        dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    return dladdr1((void *)function, &about, (void **)&object, RTLD_DL_LINKMAP) &&
           redirect_imports(object, DT_JMPREL, DT_PLTRELSZ) && redirect_imports(object, DT_RELA, DT_RELASZ);
}
