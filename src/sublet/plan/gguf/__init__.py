"""The plan for llama.cpp, from a GGUF's header."""
