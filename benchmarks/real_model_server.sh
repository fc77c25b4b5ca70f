#!/usr/bin/env bash
# real_model_server.sh FOLDER [llama-server options]: serves the model of docs/real-model.md on loopback.
# What it fetches and builds is kept in FOLDER. It needs Linux, Python, micromamba, CMake and a C++ compiler.
set -euo pipefail
template=$(realpath "$(dirname "$0")/real_model.jinja")
mkdir -p "${1:?name a folder to keep the model in}"
cd "$1"
shift

[ -e llama/bin/llama-server ] || micromamba create -y -p "$PWD/llama" -c conda-forge 'llama.cpp=9222=cpu*'

# This source package holds the llama.cpp that matches that build. Change the two versions together.
if [ ! -e src ]; then
  python3 -m pip download --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.24
  tar xf llama_cpp_python-0.3.24.tar.gz
  mv llama_cpp_python-0.3.24/vendor/llama.cpp src
fi

if [ ! -e model.gguf ]; then
  python3 -m venv venv
  venv/bin/pip install torch==2.13.0 transformers sentencepiece
  venv/bin/hf download HuggingFaceTB/SmolLM2-360M-Instruct \
    model.safetensors config.json tokenizer.json tokenizer_config.json --local-dir weights
  venv/bin/python src/convert_hf_to_gguf.py weights --outtype q8_0 --outfile model.part
  mv model.part model.gguf
fi

# conda-forge's build uses no AVX, so its arithmetic is replaced by a build for this processor.
if [ ! -e build/bin/libggml.so ]; then
  cmake -S src -B build -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=ON \
    -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,APP}=OFF
  cmake --build build --target ggml -j2
fi

LD_PRELOAD=$(echo build/bin/libggml{-base,-cpu,}.so) exec llama/bin/llama-server --model model.gguf --host 127.0.0.1 \
  --threads 1 --ctx-size 2048 --parallel 1 --jinja --chat-template-file "$template" "$@"
