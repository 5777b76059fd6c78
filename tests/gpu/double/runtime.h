// libcudart, as far as CuPy and PyTorch need it to hold arrays and to hand them over.
#pragma once

#include "driver.h"

// The current GPU. The runtime makes the first one current if none is.
static int use_current_gpu() {
    if (current_gpu == NO_GPU) current_gpu = 0;
    return current_gpu;
}

// Errors and versions.

API int cudaGetLastError() { return OK; }
API int cudaPeekAtLastError() { return OK; }
API const char* cudaGetErrorName(int) { return "cudaError"; }
API int cudaDriverGetVersion(int* version) { return cuDriverGetVersion(version); }
API int cudaRuntimeGetVersion(int* version) { return answer(version, CUDA_VERSION); }

API const char* cudaGetErrorString(int status) {
    return status == OUT_OF_MEMORY ? "out of memory" : "the GPU double refused a call";
}

// Devices.

API int cudaGetDeviceCount(int* count) { return cuDeviceGetCount(count); }
API int cudaGetDevice(int* number) { return answer(number, current_gpu == NO_GPU ? 0 : current_gpu); }
API int cudaDeviceGetAttribute(int* value, int which, int) { return answer(value, device_attribute(which)); }
API int cudaDeviceCanAccessPeer(int* can_access) { return answer(can_access, 0); }
API int cudaDeviceSynchronize() { return wait_for_gpu(use_current_gpu()); }

API int cudaSetDevice(int number) {
    if (number < 0 || number >= GPU_COUNT) return INVALID_DEVICE;
    current_gpu = number;
    return OK;
}

API int cudaGetDeviceProperties(char* properties, int) {
    // The size of `cudaDeviceProp`, and the offsets of its fields that are the same in CUDA 12 and 13.
    const size_t SIZE = 1008, TOTAL_MEMORY_AT = 288, WARP_SIZE_AT = 308, MAJOR_AT = 360;
    // The name comes first, and `strncpy` fills the rest with zeros.
    strncpy(properties, "GPU double", SIZE);
    *(size_t*)(properties + TOTAL_MEMORY_AT) = CAPACITY;
    *(int*)(properties + WARP_SIZE_AT) = WARP_SIZE;
    *(int*)(properties + MAJOR_AT) = CAPABILITY_MAJOR;
    return OK;
}

// Memory.

API int cudaMemGetInfo(size_t* unused, size_t* total) {
    *total = CAPACITY;
    *unused = CAPACITY - double_bytes_in_use(use_current_gpu());
    return OK;
}

API int cudaMalloc(void** address, size_t bytes) { return allocate(address, bytes, use_current_gpu()); }

// This waits for the GPU, even if `address` is null.
API int cudaFree(void* address) {
    LOCKED;
    Allocation* allocation = allocation_at(address);
    wait_for_gpu(allocation ? allocation->gpu : use_current_gpu());
    return address ? release(address, state.finished) : OK;
}

API int cudaHostAlloc(void** address, size_t bytes) {
    *address = malloc(bytes);
    return *address ? OK : OUT_OF_MEMORY;
}

API int cudaFreeHost(void* address) {
    free(address);
    return OK;
}

struct PointerAttributes {
    int type, gpu;
    const void *on_gpu, *on_host;
};

API int cudaPointerGetAttributes(PointerAttributes* attributes, const void* address) {
    const int UNREGISTERED_MEMORY = 0, DEVICE_MEMORY = 2, INVALID_DEVICE_ID = -2;
    LOCKED;
    if (Allocation* allocation = allocation_at(address)) {
        *attributes = {DEVICE_MEMORY, allocation->gpu, address, nullptr};
    } else {
        *attributes = {UNREGISTERED_MEMORY, INVALID_DEVICE_ID, nullptr, address};
    }
    return OK;
}

static Side side_of(const void* address) { return allocation_at(address) ? Side::GPU : Side::HOST; }

API int cudaMemcpyAsync(void* target, const void* source, size_t bytes, int, Stream* stream) {
    LOCKED;
    use_current_gpu();
    return copy(target, side_of(target), source, side_of(source), bytes, stream);
}

API int cudaMemcpy(void* target, const void* source, size_t bytes, int kind) {
    int status = cudaMemcpyAsync(target, source, bytes, kind, nullptr);
    if (status != OK) return status;
    return wait_for_stream(nullptr);
}

API int cudaMemsetAsync(void* target, int byte, size_t bytes, Stream* stream) {
    use_current_gpu();
    return fill(target, byte, bytes, stream);
}

// Streams. None is ever captured into a graph.

API int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    *least = 0;
    *greatest = -1;
    return OK;
}

API int cudaStreamCreateWithFlags(Stream** stream, unsigned flags) {
    return create_stream(stream, use_current_gpu(), flags);
}

API int cudaStreamCreateWithPriority(Stream** stream, unsigned flags) { return cudaStreamCreateWithFlags(stream, flags); }
API int cudaStreamDestroy(Stream*) { return OK; }
API int cudaStreamSynchronize(Stream* stream) { return wait_for_stream(stream); }
API int cudaStreamGetCaptureInfo(Stream*, int* status) { return answer(status, 0); }
API int cudaStreamIsCapturing(Stream*, int* status) { return answer(status, 0); }
API int cudaThreadExchangeStreamCaptureMode(int*) { return OK; }

// Events. An event is the clock of a stream at the time when it was recorded.

API int cudaEventCreateWithFlags(Clock** event) { return answer(event, new Clock); }

API int cudaEventDestroy(Clock* event) {
    delete event;
    return OK;
}

API int cudaEventRecord(Clock* event, Stream* stream) {
    LOCKED;
    *event = advance(stream)->clock;
    return OK;
}

API int cudaEventRecordWithFlags(Clock* event, Stream* stream) { return cudaEventRecord(event, stream); }

API int cudaStreamWaitEvent(Stream* stream, Clock* event) {
    LOCKED;
    merge(advance(stream)->clock, *event);
    return OK;
}

// No caller can count on finding an event done, so this answer orders nothing.
API int cudaEventQuery(Clock*) { return OK; }
