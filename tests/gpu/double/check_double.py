"""The double finds the faults that the other tests count on it to find."""

import cupy
import pytest
import torch
from gpu_double import LIBRARY


def expect_fault(text, work):
    with pytest.raises(RuntimeError):
        work()
    assert text in LIBRARY.double_take_faults().decode()


def test_a_race_is_a_fault_until_the_streams_are_ordered():
    values = cupy.zeros(4, "f")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        expect_fault("races", lambda: values.fill(1))
        stream.wait_event(cupy.cuda.Stream.null.record())
        values.fill(1)
    expect_fault("races", values.get)
    stream.synchronize()
    tensor = torch.from_dlpack(values)
    values.fill(2)
    with torch.cuda.stream(torch.cuda.Stream()):
        expect_fault("races", tensor.sum)


def test_a_stray_write_and_another_gpus_memory_are_faults():
    source = 'extern "C" __global__ void poke(char* bytes, unsigned at) { bytes[at] = 0; }'
    poke = cupy.RawKernel(source, "poke")
    memory = cupy.cuda.Memory(8)
    pointer = cupy.cuda.MemoryPointer(memory, 0)
    poke((1,), (1,), (pointer, cupy.uint32(7)))
    with cupy.cuda.Device(1):
        expect_fault("another GPU", lambda: poke((1,), (1,), (pointer, cupy.uint32(0))))
    expect_fault("out of bounds", lambda: poke((1,), (1,), (pointer, cupy.uint32(8))))
