#include "trace/code_owner.h"

/* PyTorch's profiler strips the folders of sys.path from its paths, so only the names tell. */
#define RUNTIME_MODULES                                                                            \
    "torch abc asyncio base64 bz2 codecs collections concurrent contextlib copy copyreg csv "      \
    "ctypes "                                                                                      \
    "dataclasses datetime email encodings enum fnmatch functools genericpath glob gzip hashlib "   \
    "http importlib inspect json linecache logging lzma multiprocessing os pathlib pickle "        \
    "posixpath queue random re runpy selectors shutil signal socket ssl statistics subprocess "    \
    "tarfile tempfile threading traceback typing urllib uuid warnings weakref zipfile "            \
    "_collections_abc _weakrefset "
#define KNOWN_PACKAGES                                                                             \
    "PIL accelerate apex boto3 botocore cv2 deepspeed diffusers einops flash_attn fsspec h5py "    \
    "huggingface_hub lightning lightning_fabric matplotlib mlflow numpy pandas peft pyarrow "      \
    "pytorch_lightning requests safetensors scipy sklearn sympy tensorboard timm tokenizers "      \
    "torchaudio torchmetrics torchvision tqdm transformer_engine transformers triton urllib3 "     \
    "wandb webdataset "

/* What follows the last `marker`; with NULL bytes if there is none. */
static struct text after_last(struct text path, const char *marker)
{
    for (size_t at = path.length; at--;)
        if (text_starts(text_after(path, at), marker))
            return text_after(path, at + strlen(marker));
    return (struct text){0};
}

bool code_owner_is_hook(struct text file)
{
    return text_has(file, "_ddptrace_") || text_has(file, "libddptrace.");
}

static struct text first_name(struct text path)
{
    size_t length = 0;
    while (length < path.length && !strchr("/.>", path.bytes[length]))
        length++;
    return (struct text){path.bytes, length};
}

static bool is_listed(struct text name, const char *list)
{
    for (const char *at = list; name.length && *at; at += strcspn(at, " ") + 1)
        if (text_equals(name, (struct text){at, strcspn(at, " ")}))
            return true;
    return false;
}

/* Returns the top-level module of a library's file, or NULL bytes. */
static struct text find_library(struct text file, enum code_owner *owner)
{
    struct text in_package = after_last(file, "-packages/"),
                in_python = after_last(file, "/python3");
    struct text name = after_last(file, "/");
    *owner = OWNER_RUNTIME;
    if (text_starts(file, "<frozen "))
        return first_name(text_after(file, strlen("<frozen ")));
    if (in_package.bytes) {
        *owner = text_starts(in_package, "torch/") ? OWNER_RUNTIME : OWNER_PACKAGE;
        return first_name(in_package);
    }
    /* Built from source, and the code that it generates. */
    if (text_has(file, "/pytorch/torch/") || text_has(file, "/torchinductor_") ||
        text_starts(file, "<eval_with_key"))
        return text_of("torch");
    const char *slash = in_python.bytes ? memchr(in_python.bytes, '/', in_python.length) : NULL;
    if (slash && (text_has(file, "/lib/python3") || text_has(file, "/lib64/python3")))
        return first_name(text_after(in_python, (size_t)(slash + 1 - in_python.bytes)));
    if (text_has(name, ".so") &&
        (text_starts(name, "lib") || text_starts(name, "mca_") || text_has(file, "/lib")))
        return first_name(name);
    if (text_has(file, "sysdeps/") || text_has(file, "/nptl/") || text_has(file, "/csu/"))
        return text_of("libc");
    name = first_name(file);
    *owner = is_listed(name, RUNTIME_MODULES)  ? OWNER_RUNTIME
             : is_listed(name, KNOWN_PACKAGES) ? OWNER_PACKAGE
                                               : OWNER_USER;
    return *owner == OWNER_USER ? (struct text){0} : name;
}

enum code_owner code_owner_of(struct text file)
{
    enum code_owner owner = OWNER_RUNTIME;
    if (file.length && !code_owner_is_hook(file))
        find_library(file, &owner);
    return owner;
}

struct text code_owner_library(struct text file)
{
    enum code_owner owner;
    return find_library(file, &owner);
}

bool code_owner_starts_process(struct location location)
{
    return text_is(location.function, "_bootstrap") &&
           text_has(location.file, "multiprocessing/process.py");
}

bool code_owner_saves(struct location location)
{
    struct text library = code_owner_library(location.file);
    return text_has(location.function, "save") &&
           (text_has(location.file, "torch/serialization.py") ||
            text_has(location.file, "torch/distributed/checkpoint/") ||
            text_is(library, "safetensors"));
}

uint32_t code_owner_user_frame(const struct stacks *stacks, uint32_t stack)
{
    uint32_t in_package = NO_FRAME;
    for (uint32_t frame = stack; frame; frame = stacks_frame(stacks, frame)->caller) {
        enum code_owner owner = code_owner_of(stacks_location(stacks, frame).file);
        if (owner == OWNER_USER)
            return frame;
        if (owner == OWNER_PACKAGE && !in_package)
            in_package = frame;
    }
    return in_package;
}
