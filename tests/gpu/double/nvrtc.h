// libnvrtc. It compiles kernels into a library for the host, whose path stands for the machine code.
//
// `build` defines FOLDER, where those libraries go, and COMPILE, the start of the compiler's command.
#pragma once

#include <unistd.h>

#include <fstream>
#include <sstream>

#include "gpus.h"

struct Program {
    std::string source, log, library_path;
};

// A line `EXPORT(name)` for each kernel, as Sinnet and CuPy declare them.
static std::string export_lines(const std::string& source) {
    std::string lines;
    for (std::string prefix : {"\nKERNEL ", "__global__ void "}) {
        size_t at = source.find(prefix);
        while (at != source.npos) {
            size_t name_start = at + prefix.size();
            size_t name_end = source.find('(', name_start);
            lines += "\nEXPORT(" + source.substr(name_start, name_end - name_start) + ")";
            at = source.find(prefix, name_start);
        }
    }
    return lines;
}

// These includes need CUDA's own headers. `kernel.h` has the little of them that the tests use.
static std::string without_cuda_headers(std::string source) {
    for (std::string line : {"#include <cupy/complex.cuh>", "#include <cupy/atomics.cuh>", "#include \"cupy/float16.cuh\""}) {
        size_t at = source.find(line);
        if (at != source.npos) source.erase(at, line.size());
    }
    return source;
}

static std::string quote(const std::string& path) { return "'" + path + "'"; }

// The host compiler's flags for NVRTC's options.
static std::string compiler_flags(int count, const char** options) {
    std::string includes;
    for (int at = 0; at < count; at++) {
        if (strncmp(options[at], "-I", 2) == 0) includes += " " + quote(options[at]);
    }
    // Only CuPy has headers. Its many kernels run on little data, so they are not worth optimizing.
    return includes.empty() ? " -O1" : includes;
}

static std::string read_file(const std::string& path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

API int nvrtcCompileProgram(Program* program, int count, const char** options) {
    const int COMPILATION_FAILED = 6;
    std::string exports = export_lines(program->source);
    if (exports.empty()) return OK;

    // FOLDER is named after the double's own sources, so a library that is there is up to date.
    program->library_path = FOLDER "/" + std::to_string(std::hash<std::string>()(program->source)) + ".so";
    if (access(program->library_path.c_str(), R_OK) == 0) return OK;

    // Other threads and processes may be building the same library, so it gets its name only when done.
    std::string unfinished = program->library_path + std::to_string(gettid());
    std::string source_path = unfinished + ".cpp";
    std::string log_path = unfinished + ".log";
    std::ofstream(source_path) << without_cuda_headers(program->source) << exports;
    std::string command = COMPILE + compiler_flags(count, options) + " -o " + quote(unfinished) + " " +
                          quote(source_path) + " 2>" + quote(log_path);
    int status = system(command.c_str());
    program->log = read_file(log_path);
    if (status != 0 || rename(unfinished.c_str(), program->library_path.c_str()) != 0) return COMPILATION_FAILED;
    return OK;
}

API int nvrtcVersion(int* major, int* minor) {
    *major = CUDA_VERSION / 1000;
    *minor = CUDA_VERSION / 10 % 100;
    return OK;
}

API const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
API int nvrtcCreateProgram(Program** program, const char* source) { return answer(program, new Program{source, "", ""}); }

API int nvrtcDestroyProgram(Program** program) {
    delete *program;
    return OK;
}

API int nvrtcGetProgramLogSize(Program* program, size_t* size) { return answer(size, program->log.size() + 1); }

API int nvrtcGetProgramLog(Program* program, char* log) {
    strcpy(log, program->log.c_str());
    return OK;
}

// The "machine code" is the library's path and two zeros, since CuPy drops the last byte.
static size_t code_size(const Program* program) { return program->library_path.size() + 2; }

API int nvrtcGetCUBINSize(Program* program, size_t* size) { return answer(size, code_size(program)); }

API int nvrtcGetCUBIN(Program* program, char* code) {
    strncpy(code, program->library_path.c_str(), code_size(program));
    return OK;
}

API int nvrtcGetPTXSize(Program* program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
API int nvrtcGetPTX(Program* program, char* code) { return nvrtcGetCUBIN(program, code); }
