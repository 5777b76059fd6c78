// libnvrtc. It builds a library for the host, and that library's path stands for the machine code.
#pragma once

#include <unistd.h>

#include <fstream>
#include <sstream>

#include "gpus.h"

struct Program {
    std::string source, log, path;
};

// An EXPORT for each kernel, as Sinnet and CuPy declare them.
static std::string exports(const std::string& source) {
    std::string lines;
    for (std::string start : {"\nKERNEL ", "__global__ void "}) {
        for (size_t at = source.find(start); at != source.npos; at = source.find(start, at)) {
            at += start.size();
            lines += "\nEXPORT(" + source.substr(at, source.find('(', at) - at) + ")";
        }
    }
    return lines;
}

API int nvrtcVersion(int* major, int* minor) { return *major = CUDA_VERSION / 1000, *minor = CUDA_VERSION / 10 % 100, OK; }
API const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
API int nvrtcCreateProgram(Program** program, const char* source) { return *program = new Program{source, "", ""}, OK; }
API int nvrtcDestroyProgram(Program** program) { return delete *program, OK; }

API int nvrtcCompileProgram(Program* program, int count, const char** options) {
    const int FAILED = 6;
    std::string includes, all_exports = exports(program->source);
    if (all_exports.empty()) return OK;
    for (int at = 0; at < count; at++) {
        if (!strncmp(options[at], "-I", 2)) includes += std::string(" -I'") + (options[at] + 2) + "'";
    }
    // `build` names its folder after the sources, so a library that is there is up to date.
    program->path = FOLDER "/" + std::to_string(std::hash<std::string>()(program->source)) + ".so";
    if (access(program->path.c_str(), R_OK) == 0) return OK;
    std::string own = program->path + std::to_string(gettid());
    // These need CUDA's own headers. `kernel.h` has the little of them that the tests use.
    for (std::string line : {"#include <cupy/complex.cuh>", "#include <cupy/atomics.cuh>", "#include \"cupy/float16.cuh\""}) {
        if (size_t at = program->source.find(line); at != line.npos) program->source.erase(at, line.size());
    }
    std::ofstream(own + ".cpp") << program->source << all_exports;
    // Only CuPy has headers. Its many kernels run on little data, so they are not worth optimizing.
    std::string command = COMPILE + (includes.empty() ? " -O1" : includes) + " -o '" + own + "' '" + own + ".cpp' 2>'" + own + ".log'";
    int status = system(command.c_str());
    program->log = (std::stringstream() << std::ifstream(own + ".log").rdbuf()).str();
    return status || rename(own.c_str(), program->path.c_str()) ? FAILED : OK;
}

API int nvrtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size() + 1, OK; }
API int nvrtcGetProgramLog(Program* program, char* log) { return strcpy(log, program->log.c_str()), OK; }
// CuPy drops the last byte, so there are two zeros.
API int nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->path.size() + 2, OK; }
API int nvrtcGetCUBIN(Program* program, char* code) { return strncpy(code, program->path.c_str(), program->path.size() + 2), OK; }
API int nvrtcGetPTXSize(Program* program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
API int nvrtcGetPTX(Program* program, char* code) { return nvrtcGetCUBIN(program, code); }
