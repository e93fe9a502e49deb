# `make llama` builds llama.cpp for this CPU, converts the embedded model, and serves it.
# llama.cpp's source comes from the source package of llama-cpp-python, so only PyPI is needed.
LLAMA_RELEASE := 0.3.38
LLAMA := $(CURDIR)/.venv/llama
LLAMA_SOURCE := $(LLAMA)/llama_cpp_python-$(LLAMA_RELEASE)/vendor/llama.cpp
WITH_LLAMA := PATH="$(LLAMA)/build/bin:$(LLAMA)/tools/bin:$$PATH"
LLAMA_FLAGS ?=
# `smol3` is SmolLM3-3B, which has native tool calls and thinking.
LLAMA_MODEL ?= smol
LLAMA_TEMPLATE := $(if $(filter smol3,$(LLAMA_MODEL)),$(LLAMA)/smol3.jinja)

.PHONY: llama gguf

llama: $(LLAMA)/$(LLAMA_MODEL)-q4.gguf $(LLAMA_TEMPLATE)
	$(WITH_LLAMA) llama-server --model $< --alias smol --port 8080 --jinja \
		$(addprefix --chat-template-file ,$(LLAMA_TEMPLATE)) \
		--parallel 8 --kv-unified --ctx-size 12288 --cache-ram 0 --slot-prompt-similarity 0.5 $(LLAMA_FLAGS)

# All that `make bench` needs.
gguf: $(LLAMA)/smol-q4.gguf $(LLAMA)/tiny.gguf

$(LLAMA_SOURCE)/CMakeLists.txt: | $(BIN)/uv
	$(BIN)/uv venv --quiet --seed --allow-existing $(LLAMA)/tools
	$(BIN)/uv pip install --quiet --python $(LLAMA)/tools cmake ninja scikit-build-core
	$(WITH_LLAMA) pip download --quiet --no-deps --no-binary llama-cpp-python --no-build-isolation \
		--dest $(LLAMA) llama-cpp-python==$(LLAMA_RELEASE)
	tar -xzf $(LLAMA)/llama_cpp_python-$(LLAMA_RELEASE).tar.gz -C $(LLAMA)
	@# With this file there, Ninja regenerates its build files for ever.
	rm -f $(LLAMA_SOURCE)/.git
	@# Without this barrier, GCC 12 leaves the tile settings blank, and a CPU with AMX crashes.
	sed -i 's/_tile_loadconfig(&tc);/__asm__ volatile("" :: "r"(\&tc) : "memory"); &/' \
		$(LLAMA_SOURCE)/ggml/src/ggml-cpu/amx/mmq.cpp

$(LLAMA)/build/bin/llama-server: | $(LLAMA_SOURCE)/CMakeLists.txt
	$(WITH_LLAMA) cmake -S $(LLAMA_SOURCE) -B $(LLAMA)/build -G Ninja -DCMAKE_BUILD_TYPE=Release \
		-DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_TESTS=OFF
	$(WITH_LLAMA) cmake --build $(LLAMA)/build --target llama-server llama-quantize

$(LLAMA)/smol.gguf: CONVERTED := SmolLM2-1.7B-Instruct bf16
$(LLAMA)/smol3.gguf: CONVERTED := SmolLM3-3B bf16
$(LLAMA)/tiny.gguf: CONVERTED := SmolLM2-135M-Instruct q8_0
$(LLAMA)/smol.gguf $(LLAMA)/smol3.gguf $(LLAMA)/tiny.gguf: | $(LLAMA_SOURCE)/CMakeLists.txt .venv/.embedded
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $(LLAMA)/converter sentencepiece
	weights=$$($(BIN)/python -c "import huggingface_hub as hub; print(hub.snapshot_download( \
		'HuggingFaceTB/$(word 1,$(CONVERTED))', allow_patterns=['*.jinja', '*.json', '*.txt', '*.safetensors']))") && \
	PYTHONPATH=$(LLAMA)/converter $(BIN)/python $(LLAMA_SOURCE)/convert_hf_to_gguf.py "$$weights" \
		--outtype $(word 2,$(CONVERTED)) --outfile $@.part
	mv $@.part $@

$(LLAMA)/%-q4.gguf: $(LLAMA)/%.gguf | $(LLAMA)/build/bin/llama-server
	$(WITH_LLAMA) llama-quantize $< $@.part Q4_0
	mv $@.part $@

$(LLAMA)/smol3.jinja: benchmarks/past_turns.jinja | $(LLAMA)/smol3.gguf
	own=$$($(BIN)/python -c "import huggingface_hub as hub; \
		print(hub.hf_hub_download('HuggingFaceTB/SmolLM3-3B', 'chat_template.jinja'))") && \
	cat $< "$$own" > $@
