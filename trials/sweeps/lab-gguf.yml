# The lab's mixture of experts at 8 bits, at 4 bits, and with half its active experts. The last is fast, and wrong.
bench: {concurrency: 2, prompt_tokens: 16, output_tokens: 32, passes: 2}
quality: {positions: 160}
margin: 2m

variants:
  4-bit:
    trial: lab-gguf-4bit
  half-the-experts:
    serve: {override-kv: "granitemoe.expert_used_count=int:4"}
