// libcuda. A module is a library that `nvrtc.h` built. The handle of a context or a memory pool is its
// GPU's number plus one, so that null means none.
#pragma once

#include <dlfcn.h>

#include "gpus.h"
#include "launch.h"

const int WARP_SIZE = 32;
const int MAX_THREADS_PER_BLOCK = 1024;
// The GPUs have compute capability 8.0.
const int CAPABILITY_MAJOR = 8;

static int device_attribute(int which) {
    enum { WARP = 10, MAJOR = 75, MINOR = 76 };
    switch (which) {
        case WARP: return WARP_SIZE;
        case MAJOR: return CAPABILITY_MAJOR;
        case MINOR: return 0;
        // The others that are asked for are limits.
        default: return 1024;
    }
}

// Devices and contexts.

API int cuGetErrorName(int, const char** name) { return answer(name, "CUDA_ERROR"); }
API int cuGetErrorString(int, const char** text) { return answer(text, "the GPU double refused a call"); }
API int cuInit(unsigned) { return OK; }
API int cuDriverGetVersion(int* version) { return answer(version, DRIVER_VERSION); }
API int cuDeviceGetCount(int* count) { return answer(count, GPU_COUNT); }
API int cuDeviceGet(int* gpu, int number) { return number < GPU_COUNT ? answer(gpu, number) : INVALID_DEVICE; }
API int cuDeviceGetAttribute(int* value, int which, int) { return answer(value, device_attribute(which)); }
API int cuDevicePrimaryCtxRetain(size_t* context, int gpu) { return answer(context, gpu + 1); }
API int cuCtxGetCurrent(size_t* context) { return answer(context, current_gpu + 1); }

API int cuCtxSetCurrent(size_t context) {
    current_gpu = int(context) - 1;
    return OK;
}

API int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* is_active) {
    *flags = 0;
    *is_active = 1;
    return OK;
}

// Returns a fault from the function that it is in, unless a context is current.
#define REQUIRE_CONTEXT \
    if (current_gpu == NO_GPU) return fault(std::string(__func__) + ": no context is current")

// Streams.

API int cuCtxSynchronize() {
    REQUIRE_CONTEXT;
    return wait_for_gpu(current_gpu);
}

API int cuStreamCreate(Stream** stream, unsigned flags) {
    REQUIRE_CONTEXT;
    return create_stream(stream, current_gpu, flags);
}

API int cuStreamSynchronize(Stream* stream) { return wait_for_stream(stream); }

// Memory.

struct PoolProperties {
    int type, handle_types, location_type, gpu;
};

API int cuMemPoolCreate(size_t* pool, const PoolProperties* properties) { return answer(pool, properties->gpu + 1); }
API int cuMemPoolSetAttribute(size_t, int, void*) { return OK; }

API int cuMemAllocFromPoolAsync(void** address, size_t bytes, size_t pool, Stream* stream) {
    REQUIRE_CONTEXT;
    int status = allocate(address, bytes, pool - 1);
    if (status != OK) return status;
    // The memory is there only once the stream has come this far, so this counts as a write.
    return double_access("an allocation", stream, *address, true);
}

API int cuMemFreeAsync(void* address, Stream* stream) {
    REQUIRE_CONTEXT;
    LOCKED;
    return release(address, advance(stream)->clock);
}

API int cuMemcpyHtoDAsync_v2(void* target, const void* source, size_t bytes, Stream* stream) {
    return copy(target, Side::GPU, source, Side::HOST, bytes, stream);
}

API int cuMemcpyDtoHAsync_v2(void* target, const void* source, size_t bytes, Stream* stream) {
    return copy(target, Side::HOST, source, Side::GPU, bytes, stream);
}

API int cuMemcpyDtoDAsync_v2(void* target, const void* source, size_t bytes, Stream* stream) {
    return copy(target, Side::GPU, source, Side::GPU, bytes, stream);
}

API int cuMemsetD8Async(void* target, unsigned char byte, size_t bytes, Stream* stream) {
    return fill(target, byte, bytes, stream);
}

// Kernels.

API int cuModuleLoadData(void** module, const char* path) {
    REQUIRE_CONTEXT;
    *module = dlopen(path, RTLD_NOW);
    return *module ? OK : fault(dlerror());
}

API int cuModuleUnload(void*) { return OK; }

API int cuModuleGetFunction(const Kernel** kernel, void* module, const char* name) {
    *kernel = (const Kernel*)dlsym(module, (std::string("kernel_") + name).c_str());
    return *kernel ? OK : NOT_FOUND;
}

API int cuFuncGetAttribute(int* value, int which, const Kernel*) {
    const int MAX_THREADS_ATTRIBUTE = 0;
    return answer(value, which == MAX_THREADS_ATTRIBUTE ? MAX_THREADS_PER_BLOCK : 0);
}

// A launch passes its arguments as bare pointers, so their types cannot be checked. A test may announce
// them just before, in the letters of `launch.h`, with `w` for every pointer.
static thread_local std::string announced_kinds;

API void double_expect_kinds(const char* kinds) { announced_kinds = kinds; }

static bool has_announced_kinds(const Kernel* kernel) {
    std::string announced = std::exchange(announced_kinds, "");
    std::string declared = kernel->kinds;
    std::replace(declared.begin(), declared.end(), 'r', 'w');
    return announced.empty() || announced == declared;
}

API int cuLaunchKernel(const Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                       unsigned threads_y, unsigned threads_z, unsigned, Stream* stream, void** arguments, void**) {
    if (blocks_y * blocks_z * threads_y * threads_z != 1) return fault("only one-dimensional grids are supported");
    if (!has_announced_kinds(kernel)) {
        return fault(std::string(kernel->name) + ": the arguments are not of the declared types");
    }
    std::vector<Access> accesses;
    for (size_t at = 0; kernel->kinds[at]; at++) {
        char kind = kernel->kinds[at];
        if (kind != 'r' && kind != 'w') continue;
        void* address = *(void**)arguments[at];
        if (address) accesses.push_back({address, 0, kind == 'w'});
    }
    return submit(kernel->name, stream, accesses, MayUse::OWN_GPU, [&] {
        return kernel->launch(blocks, threads, arguments);
    });
}
