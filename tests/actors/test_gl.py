"""MuJoCo renders on the GPU that CUDA was given. A library stands in for NVIDIA's driver."""

import subprocess

import pytest

from paceline_actors.gl import EGL_DEVICE_VARIABLE, egl_variables

# Four devices, of which EGL's third is CUDA's first, and its first is not a CUDA device.
DRIVER = """
#include <stdint.h>
#include <string.h>
static unsigned list(int most, void **devices, int *count) {
    for (intptr_t i = 0; i < 4; i++) devices[i] = (void *)(i + 1);
    return *count = 4;
}
static unsigned query(void *device, int attribute, intptr_t *value) {
    *value = (intptr_t[]){0, 2, 0, 1}[(intptr_t)device - 1];
    return attribute == 0x323A && (intptr_t)device > 1;
}
void *eglGetProcAddress(const char *name) {
    return strcmp(name, "eglQueryDevicesEXT") ? (void *)query : (void *)list;
}
"""


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({"CUDA_VISIBLE_DEVICES": "5"}, {EGL_DEVICE_VARIABLE: "2"}),
        ({"CUDA_VISIBLE_DEVICES": "5", EGL_DEVICE_VARIABLE: "1"}, {}),
        ({"CUDA_VISIBLE_DEVICES": ""}, {}),
        ({"CUDA_VISIBLE_DEVICES": "5", "LD_LIBRARY_PATH": ""}, {}),  # The real Mesa has no CUDA.
    ],
)
def test_egl_follows_cudas_visible_devices(variables, chosen, tmp_path, monkeypatch):
    build = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libEGL.so.1"]
    subprocess.run(build, input=DRIVER.encode(), check=True)
    monkeypatch.delenv(EGL_DEVICE_VARIABLE, raising=False)
    for name, value in ({"LD_LIBRARY_PATH": str(tmp_path)} | variables).items():
        monkeypatch.setenv(name, value)
    assert egl_variables.__wrapped__() == chosen
