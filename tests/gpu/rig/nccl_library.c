#include "tests/gpu/rig/nccl_library.h"

#include <ctype.h>
#include <dlfcn.h>
#include <driver_types.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/gpu/rig/rig.h"

#define MAX_KERNELS 2048
#define MAX_THUNKS 4096

/* x86-64: movabs $target, %rax; jmp *%rax */
struct __attribute__((packed)) jump {
    uint8_t load[2];
    void *target;
    uint8_t jump[2];
};
#define JUMP_TO(target) ((struct jump){{0x48, 0xb8}, target, {0xff, 0xe0}})

/* movabs $argument, %rdi; and a jump */
struct __attribute__((packed)) thunk {
    uint8_t load[2];
    const void *argument;
    struct jump jump;
};

static struct {
    char *base;
    const char *path, *names;
    const Elf64_Sym *symbols, *end;
    const Elf64_Sym *kernels[MAX_KERNELS];
    size_t kernel_count;
} library;

static int say_missing(const char *name)
{
    fprintf(stderr, "rig: %s is not simulated\n", name);
    return cudaErrorNotSupported;
}

static void *function_that_fails(const char *name)
{
    static _Alignas(4096) struct thunk thunks[MAX_THUNKS];
    static _Atomic size_t used;
    size_t index = used++;
    require(index < MAX_THUNKS &&
                mprotect(thunks, sizeof thunks, PROT_READ | PROT_WRITE | PROT_EXEC) == 0,
            "no room for code");
    thunks[index] = (struct thunk){{0x48, 0xbf}, strdup(name), JUMP_TO(say_missing)};
    return &thunks[index];
}

void *rig_function_named(const char *name)
{
    Dl_info self;
    require(dladdr(say_missing, &self), "cannot find itself");
    void *function = dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
    return function ? function : function_that_fails(name);
}

static int spot_nccl(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (strncmp(basename(object->dlpi_name), "libnccl.so", strlen("libnccl.so")) != 0)
        return 0;
    library.base = (char *)object->dlpi_addr; // NOLINT(performance-no-int-to-ptr)
    library.path = object->dlpi_name;
    return 1;
}

static void read_symbol_table(void)
{
    struct stat status;
    require(library.path, "libnccl has no path");
    int file = open(library.path, O_RDONLY | O_CLOEXEC);
    require(file >= 0 && fstat(file, &status) == 0, "cannot open libnccl");
    const char *image = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    require(image != MAP_FAILED, "cannot map libnccl");
    close(file);
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        if (section->sh_type != SHT_SYMTAB)
            continue;
        library.symbols = (const Elf64_Sym *)(image + section->sh_offset);
        library.end = library.symbols + section->sh_size / sizeof *library.symbols;
        library.names = image + sections[section->sh_link].sh_offset;
    }
    require(library.symbols, "this libnccl is stripped; take one from PyPI");
}

/* Functions start on 16 bytes, so even a short one has room. A name with a dot is a part of one. */
static bool is_runtime_call(const Elf64_Sym *symbol, const char *name)
{
    return strncmp(name, "cuda", 4) == 0 && isupper(name[4]) && !strchr(name, '.') &&
           symbol->st_value % 16 == 0;
}

static void overwrite(char *function, void *target)
{
    size_t page_size = (size_t)getpagesize();
    char *page = function - (uintptr_t)function % page_size;
    require(mprotect(page, page_size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0, "cannot patch");
    memcpy(function, &JUMP_TO(target), sizeof(struct jump));
    mprotect(page, page_size, PROT_READ | PROT_EXEC);
}

__attribute__((constructor)) void nccl_library_redirect(void)
{
    if (library.path || !dl_iterate_phdr(spot_nccl, NULL))
        return;
    read_symbol_table();
    for (const Elf64_Sym *symbol = library.symbols; symbol < library.end; symbol++) {
        const char *name = library.names + symbol->st_name;
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !symbol->st_value)
            continue;
        if (is_runtime_call(symbol, name))
            overwrite(library.base + symbol->st_value, rig_function_named(name));
        else if (strstr(name, "nccl") && strcasestr(name, "kernel") && !strstr(name, "_stub") &&
                 library.kernel_count < MAX_KERNELS)
            library.kernels[library.kernel_count++] = symbol;
    }
}

const char *nccl_library_name_of(const void *stub)
{
    for (size_t i = 0; i < library.kernel_count; i++)
        if (library.base + library.kernels[i]->st_value == stub)
            return library.names + library.kernels[i]->st_name;
    return NULL;
}

void *nccl_library_symbol(const char *name)
{
    for (const Elf64_Sym *symbol = library.symbols; symbol < library.end; symbol++)
        if (strcmp(library.names + symbol->st_name, name) == 0)
            return library.base + symbol->st_value;
    return NULL;
}
