// The state of the double: GPUs whose memory is main memory, and whose work runs as it is queued.
//
// Such work cannot go wrong for want of order, so order is checked instead. Each stream has a vector
// clock, and it is a fault if nothing makes a write wait for other work on the same address.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#define API extern "C" __attribute__((visibility("default")))

// The driver and the runtime agree on these numbers.
enum Status { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, NOT_FOUND = 500 };

const int GPU_COUNT = 2;
// The driver suits PyTorch's CUDA 13, and the libraries are those that CuPy's build expects.
const int DRIVER_VERSION = 13020, CUDA_VERSION = 12080;
const size_t CAPACITY = size_t(1) << 30;
// Bytes on each side of an allocation. They and new memory hold all ones, which as floats are NaN,
// so a stray read spoils the result and a stray write is found.
const size_t GUARD = 4096;

struct Stream;
// For each stream, how much of its work comes first.
using Clock = std::map<const Stream*, size_t>;

struct Stream {
    int gpu;
    // Whether it takes turns with the default stream.
    bool is_blocking;
    Clock clock;
};

struct Uses {
    Clock reads, writes;
};

struct Allocation {
    int gpu;
    size_t size;
    // By the address that the work was given, so views that start apart are not compared.
    std::map<const char*, Uses> uses;
};

// What the work does to one argument. `bytes` is 0 if only the start is known.
struct Access {
    const void* address;
    size_t bytes;
    bool writes;
};

struct State {
    std::recursive_mutex mutex;
    std::map<const char*, Allocation> allocations;
    size_t bytes_in_use[GPU_COUNT];
    std::vector<Stream*> streams;
    // The work that the host has waited for.
    Clock finished;
    std::string faults;

    State() : bytes_in_use{} {
        for (int gpu = 0; gpu < GPU_COUNT; gpu++) streams.push_back(new Stream{gpu, true, {}});
    }
};

// Never destroyed, since libraries free their memory while the process ends.
static State& state = *new State;
// The GPU whose context is current, or -1.
static thread_local int current_gpu = -1;

#define LOCKED std::lock_guard<std::recursive_mutex> lock(state.mutex)

// Some callers drop errors, so faults are also printed, and kept for `double_take_faults`.
static int fault(const std::string& what) {
    LOCKED;
    fprintf(stderr, "GPU double: %s\n", what.c_str());
    state.faults += what + "\n";
    return INVALID_VALUE;
}

static void merge(Clock& into, const Clock& other) {
    for (auto [stream, count] : other) into[stream] = std::max(into[stream], count);
}

static bool comes_before(const Clock& earlier, Clock& later) {
    return std::all_of(earlier.begin(), earlier.end(), [&](auto use) { return use.second <= later[use.first]; });
}

// The handles 0 and 1 both mean the default stream of the current GPU.
static Stream* stream_of(Stream* handle) { return size_t(handle) > 1 ? handle : state.streams[std::max(current_gpu, 0)]; }

// Queues one piece of work.
static Stream* advance(Stream* handle) {
    LOCKED;
    Stream *stream = stream_of(handle), *standard = state.streams[stream->gpu];
    merge(stream->clock, state.finished);
    for (Stream* other : state.streams) {
        bool take_turns = other->gpu == stream->gpu && other->is_blocking && stream->is_blocking;
        if (take_turns && (stream == standard || other == standard)) merge(stream->clock, other->clock);
    }
    stream->clock[stream]++;
    return stream;
}

static int wait_for_stream(Stream* handle) {
    LOCKED;
    merge(state.finished, advance(handle)->clock);
    return OK;
}

static int wait_for_gpu(int gpu) {
    LOCKED;
    for (Stream* stream : state.streams) {
        if (stream->gpu == gpu) merge(state.finished, stream->clock);
    }
    return OK;
}

static int create_stream(Stream** stream, int gpu, unsigned flags) {
    LOCKED;
    state.streams.push_back(*stream = new Stream{gpu, !(flags & 1), {}});
    return OK;
}

static std::pair<const char* const, Allocation>* allocation_at(const void* address) {
    auto after = state.allocations.upper_bound((const char*)address);
    if (after == state.allocations.begin()) return nullptr;
    auto& found = *--after;
    return address <= found.first + found.second.size ? &found : nullptr;
}

static bool has_whole_guards(const char* start, size_t size) {
    static const std::vector<char>& whole = *new std::vector<char>(GUARD, -1);
    return !memcmp(start - GUARD, whole.data(), GUARD) && !memcmp(start + size, whole.data(), GUARD);
}

// Checks one piece of work and runs it. Only a copy may reach another GPU's memory.
template <class Work>
int submit(const std::string& name, Stream* handle, const std::vector<Access>& accesses, Work work, bool is_copy = false) {
    LOCKED;
    Stream* stream = advance(handle);
    if (stream->gpu != current_gpu) return fault(name + ": the stream's GPU is not the current one");
    for (auto [address, bytes, writes] : accesses) {
        auto* found = allocation_at(address);
        if (!found || (const char*)address + bytes > found->first + found->second.size) {
            return fault(name + ": memory is freed or too small");
        }
        if (found->second.gpu != stream->gpu && !is_copy) return fault(name + ": memory is on another GPU");
        Uses& uses = found->second.uses[(const char*)address];
        if (!comes_before(uses.writes, stream->clock) || (writes && !comes_before(uses.reads, stream->clock))) {
            return fault(name + ": it races with work on another stream");
        }
        (writes ? uses.writes : uses.reads)[stream] = stream->clock[stream];
    }
    if (const char* problem = work()) return fault(name + ": " + problem);
    for (const Access& access : accesses) {
        auto& [start, allocation] = *allocation_at(access.address);
        if (!has_whole_guards(start, allocation.size)) return fault(name + ": a write went out of bounds");
    }
    return OK;
}

static int allocate(void** address, size_t size, int gpu) {
    LOCKED;
    if (size > CAPACITY - state.bytes_in_use[gpu]) return OUT_OF_MEMORY;
    if (posix_memalign(address, 256, size + 2 * GUARD)) return OUT_OF_MEMORY;
    *address = (char*)memset(*address, -1, size + 2 * GUARD) + GUARD;
    state.allocations[(char*)*address] = {gpu, size, {}};
    state.bytes_in_use[gpu] += size;
    return OK;
}

// `clock` is the work that is done before the memory is used again.
static int release(void* address, Clock& clock) {
    LOCKED;
    auto found = state.allocations.find((char*)address);
    if (found == state.allocations.end()) return fault("memory is freed twice");
    for (auto& [_, uses] : found->second.uses) {
        if (!comes_before(uses.reads, clock) || !comes_before(uses.writes, clock)) {
            return fault("memory is freed while another stream may use it");
        }
    }
    state.bytes_in_use[found->second.gpu] -= found->second.size;
    state.allocations.erase(found);
    free((char*)address - GUARD);
    return OK;
}

static int copy(void* target, bool to_gpu, const void* source, bool from_gpu, size_t bytes, Stream* stream) {
    std::vector<Access> accesses;
    if (to_gpu && bytes) accesses.push_back({target, bytes, true});
    if (from_gpu && bytes) accesses.push_back({source, bytes, false});
    return submit("a copy", stream, accesses, [&]() -> const char* { return memmove(target, source, bytes), nullptr; }, true);
}

static int fill(void* target, int byte, size_t bytes, Stream* stream) {
    if (bytes == 0) return OK;
    return submit("a fill", stream, {{target, bytes, true}}, [&]() -> const char* { return memset(target, byte, bytes), nullptr; });
}

// The faults since the last call, a line each.
API const char* double_take_faults() {
    LOCKED;
    static thread_local std::string taken;
    taken = std::exchange(state.faults, "");
    return taken.c_str();
}

// Checks work that the caller does itself, as if it were queued on `stream`.
API int double_access(const char* name, Stream* stream, const void* address, bool writes) {
    return submit(name, stream, {{address, 0, writes}}, []() -> const char* { return nullptr; }, true);
}

API int double_lacks(const char* function) { return fault(std::string(function) + " is not in the double"); }

API size_t double_bytes_in_use(int gpu) {
    LOCKED;
    return state.bytes_in_use[gpu];
}
