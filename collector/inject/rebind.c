#include "collector/inject/rebind.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
#define IS_TABLE_SLOT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#elif defined(__aarch64__)
#define IS_TABLE_SLOT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#else
#define IS_TABLE_SLOT(type) false
#endif

struct rebinding {
    struct hidden_hook *hooks;
    size_t count;
    const char *mark;
};

struct linkage {
    uintptr_t base;
    uintptr_t values[DT_NUM];                 /* of the dynamic section, by tag */
    uintptr_t read_only_begin, read_only_end; /* pages protected after loading */
};

static void *at(uintptr_t address)
{
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

/* The loader has made most objects' addresses absolute, but not all. */
static void *table_of(const struct linkage *linkage, int tag)
{
    uintptr_t value = linkage->values[tag];
    return value ? at(value < linkage->base ? value + linkage->base : value) : NULL;
}

static uintptr_t page_of(uintptr_t address)
{
    return address & ~((uintptr_t)getpagesize() - 1);
}

static void write_slot(const struct linkage *linkage, uintptr_t slot, void *function)
{
    bool read_only = slot >= linkage->read_only_begin && slot < linkage->read_only_end;
    if (read_only && mprotect(at(page_of(slot)), 1, PROT_READ | PROT_WRITE) != 0)
        return;
    __atomic_store_n((void **)at(slot), function, __ATOMIC_RELEASE);
    if (read_only)
        mprotect(at(page_of(slot)), 1, PROT_READ);
}

static void rebind_table(const struct rebinding *rebinding, const struct linkage *linkage, int tag,
                         int size_tag)
{
    const Elf64_Rela *table = table_of(linkage, tag);
    const Elf64_Sym *symbols = table_of(linkage, DT_SYMTAB);
    const char *names = table_of(linkage, DT_STRTAB);
    size_t count = table && symbols && names ? linkage->values[size_tag] / sizeof *table : 0;
    for (size_t i = 0; i < count; i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
        if (!IS_TABLE_SLOT(ELF64_R_TYPE(table[i].r_info)) || symbol->st_shndx != SHN_UNDEF ||
            !strstr(names + symbol->st_name, rebinding->mark))
            continue;
        for (size_t h = 0; h < rebinding->count; h++)
            if (strcmp(names + symbol->st_name, rebinding->hooks[h].symbol) == 0)
                write_slot(linkage, linkage->base + table[i].r_offset,
                           rebinding->hooks[h].function);
    }
}

static int rebind_object(struct dl_phdr_info *info, size_t size, void *rebinding)
{
    (void)size;
    struct linkage linkage = {.base = info->dlpi_addr};
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t begin = linkage.base + part->p_vaddr;
        if (part->p_type == PT_GNU_RELRO) {
            linkage.read_only_begin = page_of(begin);
            linkage.read_only_end = page_of(begin + part->p_memsz);
        }
        for (const Elf64_Dyn *entry = at(begin); part->p_type == PT_DYNAMIC && entry->d_tag;
             entry++)
            if (entry->d_tag > 0 && entry->d_tag < DT_NUM)
                linkage.values[entry->d_tag] = entry->d_un.d_val;
    }
    rebind_table(rebinding, &linkage, DT_JMPREL, DT_PLTRELSZ);
    rebind_table(rebinding, &linkage, DT_RELA, DT_RELASZ);
    return 0;
}

void rebind(const struct hidden_hook *hooks, size_t count, const char *mark,
            const struct loaded_object *provider)
{
    int saved_errno = errno;
    struct rebinding rebinding = {malloc(count * sizeof *hooks), 0, mark};
    for (size_t h = 0; rebinding.hooks && h < count; h++)
        if (object_symbol(provider, hooks[h].symbol))
            rebinding.hooks[rebinding.count++] = hooks[h];
    dlerror();
    if (rebinding.count)
        dl_iterate_phdr(rebind_object, &rebinding);
    free(rebinding.hooks);
    errno = saved_errno;
}
