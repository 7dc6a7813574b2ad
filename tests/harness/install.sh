#!/usr/bin/env bash
# Installs the programs that the tests and the benchmarks use. For Debian or Ubuntu, as root, with micromamba.
set -euo pipefail
tools=${KORVID_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/korvid-test-tools}

packages=(busybox-static containerd fish iproute2 runc socat zsh)
if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${packages[@]}" >/dev/null
fi

programs=(cni-plugins etcd k9s kubernetes-client kubernetes-helm kubernetes-node kubernetes-server prometheus stern)
if [[ $(cat "$tools/installed" 2>/dev/null) != "${programs[*]}" ]]; then
  rm -rf "$tools"
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge "${programs[@]}"
  echo "${programs[*]}" >"$tools/installed"
fi

# A real model server, and a tiny model (Apache-2.0, by Hugging Face) to check wire formats with.
model=HuggingFaceTB/SmolLM2-135M-Instruct
if [[ $(cat "$tools/ollama/installed" 2>/dev/null) != "$model" ]]; then
  rm -rf "$tools/ollama"
  micromamba create --yes --quiet --prefix "$tools/ollama" --channel conda-forge 'ollama=*=cpu*' huggingface_hub
  "$tools/ollama/bin/hf" download --quiet "$model" --local-dir "$tools/ollama/weights" \
    config.json generation_config.json model.safetensors special_tokens_map.json tokenizer.json tokenizer_config.json
  echo "$model" >"$tools/ollama/installed"
fi
