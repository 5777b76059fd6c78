// libcudart, as far as CuPy and PyTorch need it to hold arrays and to hand them over.
#pragma once

#include "driver.h"

// The runtime makes the first GPU current if none is.
static int gpu() { return current_gpu = std::max(current_gpu, 0); }

API int cudaGetLastError() { return OK; }
API int cudaPeekAtLastError() { return OK; }
API const char* cudaGetErrorName(int) { return "cudaError"; }
API const char* cudaGetErrorString(int status) { return status == OUT_OF_MEMORY ? "out of memory" : "the GPU double refused a call"; }
API int cudaDriverGetVersion(int* version) { return cuDriverGetVersion(version); }
API int cudaRuntimeGetVersion(int* version) { return *version = CUDA_VERSION, OK; }

API int cudaGetDeviceCount(int* count) { return cuDeviceGetCount(count); }
API int cudaGetDevice(int* number) { return *number = std::max(current_gpu, 0), OK; }
API int cudaSetDevice(int number) { return number >= 0 && number < GPU_COUNT ? (current_gpu = number, OK) : INVALID_DEVICE; }
API int cudaDeviceGetAttribute(int* value, int which, int) { return *value = attribute(which), OK; }
// These fields lie alike in CUDA 12 and 13.
API int cudaGetDeviceProperties(char* properties, int) {
    const size_t SIZE = 1008, TOTAL_MEMORY = 288, WARP_SIZE = 308, MAJOR = 360;
    strncpy(properties, "GPU double", SIZE);
    *(size_t*)(properties + TOTAL_MEMORY) = CAPACITY;
    *(int*)(properties + WARP_SIZE) = 32;
    *(int*)(properties + MAJOR) = 8;
    return OK;
}
API int cudaDeviceCanAccessPeer(int* can) { return *can = 0, OK; }
API int cudaDeviceSynchronize() { return wait_for_gpu(gpu()); }

API int cudaMemGetInfo(size_t* unused, size_t* total) { return *total = CAPACITY, *unused = CAPACITY - double_bytes_in_use(gpu()), OK; }
API int cudaMalloc(void** address, size_t bytes) { return allocate(address, bytes, gpu()); }
API int cudaFree(void* address) {
    LOCKED;
    auto* found = allocation_at(address);
    wait_for_gpu(found ? found->second.gpu : gpu());
    return address ? release(address, state.finished) : OK;
}
API int cudaHostAlloc(void** address, size_t bytes) { return (*address = malloc(bytes)) ? OK : OUT_OF_MEMORY; }
API int cudaFreeHost(void* address) { return free(address), OK; }

struct PointerAttributes {
    int type, gpu;
    const void *on_gpu, *on_host;
};

API int cudaPointerGetAttributes(PointerAttributes* attributes, const void* address) {
    LOCKED;
    auto* found = allocation_at(address);
    *attributes = found ? PointerAttributes{2, found->second.gpu, address, nullptr} : PointerAttributes{0, -2, nullptr, address};
    return OK;
}

API int cudaMemcpyAsync(void* to, const void* from, size_t bytes, int, Stream* stream) {
    LOCKED;
    return gpu(), copy(to, allocation_at(to), from, allocation_at(from), bytes, stream);
}
API int cudaMemcpy(void* to, const void* from, size_t bytes, int kind) {
    int status = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
    return status ? status : wait_for_stream(nullptr);
}
API int cudaMemsetAsync(void* target, int byte, size_t bytes, Stream* stream) { return gpu(), fill(target, byte, bytes, stream); }

API int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) { return *least = 0, *greatest = -1, OK; }
API int cudaStreamCreateWithFlags(Stream** stream, unsigned flags) { return create_stream(stream, gpu(), flags); }
API int cudaStreamCreateWithPriority(Stream** stream, unsigned flags) { return create_stream(stream, gpu(), flags); }
API int cudaStreamDestroy(Stream*) { return OK; }
API int cudaStreamSynchronize(Stream* stream) { return wait_for_stream(stream); }
API int cudaStreamGetCaptureInfo(Stream*, int* status) { return *status = 0, OK; }
API int cudaThreadExchangeStreamCaptureMode(int*) { return OK; }
API int cudaStreamIsCapturing(Stream*, int* status) { return *status = 0, OK; }

// An event is the clock of the stream on which it was recorded.
API int cudaEventCreateWithFlags(Clock** event) { return *event = new Clock, OK; }
API int cudaEventDestroy(Clock* event) { return delete event, OK; }
API int cudaEventRecord(Clock* event, Stream* stream) {
    LOCKED;
    return *event = advance(stream)->clock, OK;
}
API int cudaEventRecordWithFlags(Clock* event, Stream* stream) { return cudaEventRecord(event, stream); }
API int cudaStreamWaitEvent(Stream* stream, Clock* event) {
    LOCKED;
    return merge(advance(stream)->clock, *event), OK;
}
// No caller can count on finding an event done, so this answer orders nothing.
API int cudaEventQuery(Clock*) { return OK; }
