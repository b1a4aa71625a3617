"""A user's program, which knows nothing of Sinter unless it is told to call enable().

usage: app.py STEP...
A step is enable, rival=PLUGIN, llama=MODEL, llama-on-cpu=MODEL, or whisper=MODEL. Whisper hears speech.wav.
"""

import ctypes
import importlib
import sys
import wave

import numpy as np


def complete(model: str, **options: int) -> None:
    from llama_cpp import Llama

    llama = Llama(model, n_ctx=256, n_threads=2, n_threads_batch=2, verbose=False, **options)
    print(llama("The capital of France is", max_tokens=1, temperature=0, echo=True)["choices"][0]["text"])
    llama.close()


def transcribe(model: str) -> None:
    from pywhispercpp.model import Model

    with wave.open("speech.wav") as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        times = np.arange(0, len(samples), file.getframerate() / 16000)
    audio = np.interp(times, np.arange(len(samples)), samples).astype(np.float32)
    print(*(segment.text for segment in Model(model, n_threads=2, language="en").transcribe(audio)))


def add_rival(plugin: str) -> None:
    """As if the package had been built with a back end for GPUs."""
    ggml = ctypes.CDLL(importlib.import_module("llama_cpp").llama_cpp._lib._name)
    ggml.ggml_backend_load(plugin.encode())


for step, _, path in (argument.partition("=") for argument in sys.argv[1:]):
    if step == "enable":
        print(importlib.import_module("ggml_sinter").enable())
    elif step == "llama-on-cpu":
        complete(path, n_gpu_layers=0)
    else:
        {"llama": complete, "whisper": transcribe, "rival": add_rival}[step](path)
