// libcuda. A context is its GPU's number plus one, and a module is a library that `nvrtc.h` built.
#pragma once

#include <dlfcn.h>

#include "gpus.h"
#include "launch.h"

static int attribute(int which) {
    // Compute capability 8.0, the size of a warp, and 1024 for every limit.
    return which == 75 ? 8 : which == 76 ? 0 : which == 10 ? 32 : 1024;
}

API int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR", OK; }
API int cuGetErrorString(int, const char** text) { return *text = "the GPU double refused a call", OK; }
API int cuInit(unsigned) { return OK; }
API int cuDriverGetVersion(int* version) { return *version = DRIVER_VERSION, OK; }
API int cuDeviceGetCount(int* count) { return *count = GPU_COUNT, OK; }
API int cuDeviceGet(int* gpu, int number) { return *gpu = number, number < GPU_COUNT ? OK : INVALID_DEVICE; }
API int cuDeviceGetAttribute(int* value, int which, int) { return *value = attribute(which), OK; }
API int cuDevicePrimaryCtxRetain(size_t* context, int gpu) { return *context = gpu + 1, OK; }
API int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* is_active) { return *flags = 0, *is_active = 1, OK; }
API int cuCtxGetCurrent(size_t* context) { return *context = current_gpu + 1, OK; }
API int cuCtxSetCurrent(size_t context) { return current_gpu = int(context) - 1, OK; }

#define IN_CONTEXT(call) (current_gpu < 0 ? fault(std::string(__func__) + ": no context is current") : (call))

API int cuCtxSynchronize() { return IN_CONTEXT(wait_for_gpu(current_gpu)); }
API int cuStreamCreate(Stream** stream, unsigned flags) { return IN_CONTEXT(create_stream(stream, current_gpu, flags)); }
API int cuStreamSynchronize(Stream* stream) { return wait_for_stream(stream); }

struct PoolProperties {
    int type, handle_types, location_type, gpu;
};

API int cuMemPoolCreate(size_t* pool, const PoolProperties* properties) { return *pool = properties->gpu + 1, OK; }
API int cuMemPoolSetAttribute(size_t, int, void*) { return OK; }

API int cuMemAllocFromPoolAsync(void** address, size_t bytes, size_t pool, Stream* stream) {
    int status = IN_CONTEXT(allocate(address, bytes, pool - 1));
    // The memory is there only once the stream has come this far.
    return status ? status : double_access("an allocation", stream, *address, true);
}

API int cuMemFreeAsync(void* address, Stream* stream) {
    LOCKED;
    return IN_CONTEXT(release(address, advance(stream)->clock));
}

API int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) { return copy(to, true, from, false, bytes, stream); }
API int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) { return copy(to, false, from, true, bytes, stream); }
API int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) { return copy(to, true, from, true, bytes, stream); }
API int cuMemsetD8Async(void* target, unsigned char byte, size_t bytes, Stream* stream) { return fill(target, byte, bytes, stream); }

API int cuModuleLoadData(void** module, const char* path) {
    return IN_CONTEXT((*module = dlopen(path, RTLD_NOW)) ? OK : fault(dlerror()));
}

API int cuModuleUnload(void*) { return OK; }

API int cuModuleGetFunction(const Kernel** kernel, void* module, const char* name) {
    *kernel = (const Kernel*)dlsym(module, (std::string("kernel_") + name).c_str());
    return *kernel ? OK : NOT_FOUND;
}

API int cuFuncGetAttribute(int* value, int which, const Kernel*) { return *value = which == 0 ? 1024 : 0, OK; }

// A launch does not tell the kinds of its arguments, so a test may, just before it.
static thread_local std::string given_kinds;

API void double_expect_kinds(const char* kinds) { given_kinds = kinds; }

API int cuLaunchKernel(const Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                       unsigned threads_y, unsigned threads_z, unsigned, Stream* stream, void** arguments, void**) {
    if (blocks_y * blocks_z * threads_y * threads_z != 1) return fault("only lines of blocks and threads are known");
    std::string declared = kernel->kinds, given = std::exchange(given_kinds, "");
    std::replace(declared.begin(), declared.end(), 'r', 'w');
    if (!given.empty() && given != declared) return fault(std::string(kernel->name) + ": the arguments are not of the declared types");
    std::vector<Access> accesses;
    for (size_t at = 0; kernel->kinds[at]; at++) {
        if (!strchr("rw", kernel->kinds[at])) continue;
        if (void* address = *(void**)arguments[at]) accesses.push_back({address, 0, kernel->kinds[at] == 'w'});
    }
    return submit(kernel->name, stream, accesses, [&] { return kernel->launch(blocks, threads, arguments); });
}
