# NL2Repo. The limits are those that the AEWM authors publish for their plain agent. They give no
# EditAct settings for it, so the rest are Doc2Repo's.
extends: doc2repo
actor: {max_tokens: 32768}
sandbox: {timeout_sec: 1200, cpus: 4, memory_mb: 8192}
