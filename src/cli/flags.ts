// Every flag, with its help. A flag means the same in every command that takes it.

export interface Flag {
  /** What its value is called in the help. A flag without one is a switch. */
  readonly value?: string;
  readonly short?: string;
  readonly help: string;
}

export type Flags = Readonly<Record<string, Flag>>;

export const GENERAL_FLAGS: Flags = {
  "json": { help: "Print one JSON object on stdout, and nothing else" },
  "verbose": { help: "Show the stack trace of a failure" },
  "help": { short: "h", help: "Show this help" },
};

export const MODEL_FLAG: Flags = {
  "model": {
    short: "m",
    value: "MODEL",
    help: "A file, a folder or owner/name[:TAG] (default: SmolLM2-135M-Instruct in q8_0)",
  },
};

export const SIZE_FLAGS: Flags = {
  ...MODEL_FLAG,
  "quantize": {
    value: "FORMAT",
    help: "Convert float weights as they load: q8_0, q4_0, q4_k or q6_k",
  },
  "context": { value: "N", help: "Most tokens in a sequence (default: the model's own)" },
  "cache-type": {
    value: "TYPE",
    help: "Keys and values as f16 or f32 (default: f16; f32 for ByteGPT)",
  },
  "batch": { value: "N", help: "Most rows in one step (default: 256; 1024 for diffusion)" },
  "ignore-trailing-bytes": {
    help: "Run a CLM or ByteGPT file without the unknown parts at its end",
  },
};

export const DRAFT_FLAGS: Flags = {
  "draft": {
    value: "DRAFTER",
    help: "Guess ahead with lookup, mtp, mtp:pb16i or a smaller model (default: none)",
  },
  "draft-tokens": { value: "K", help: "Most guesses a round, up to 16 (default: as many as pay)" },
  "tau": { value: "T", help: "Stop guessing after one less likely than T (default: 0.6)" },
};

export const LOAD_FLAGS: Flags = {
  ...SIZE_FLAGS,
  "prompt-cache-bytes": {
    value: "N",
    help: "Kept for prompts that start alike (default: 256 MiB)",
  },
  "threads": { value: "N", help: "Default: the least of cores, affinity and cgroup quota" },
  "device": { value: "DEVICE", help: "auto (the default), cpu or cuda" },
  "isa": {
    value: "ISA",
    help: "scalar, avx2, avxvnni, avx512bw, avx512, amx or neon (default: the best here)",
  },
  "profile": { help: "End with the time, GB/s and GFLOP/s of each stage, on stderr" },
};

export const IMAGE_FLAG: Flags = {
  "image": { value: "FILE", help: "A PNG or JPEG, for a model that sees images; may be repeated" },
};

export const DENOISING_FLAGS: Flags = {
  "max-steps": { value: "N", help: "Most passes over one block (default: the model's own, or 48)" },
  "start-temperature": { value: "T", help: "That of a block's first step (0.8)" },
  "end-temperature": { value: "T", help: "What it falls towards (0.4)" },
  "entropy-bound": { value: "H", help: "Keep the surest rows up to this sum of entropies (0.1)" },
  "stable-steps": { value: "N", help: "End a block that has stood for N steps (1) ..." },
  "stop-entropy": { value: "H", help: "... and whose mean entropy is below this (0.005)" },
  "conditioning-top-k": { value: "K", help: "Tell each step of K tokens a row, say 32 (0: all)" },
};

export const SLOT_FLAGS: Flags = {
  "slot-gamma": { value: "G", help: "Replace its stored strength; 0 switches it off" },
  "slot-shuffle-seed": { value: "N", help: "Scramble which slots are written, by this seed" },
};

export const IDS_FLAG: Flags = {
  "ids": { value: "1,2,3", help: "Token ids in place of text; nothing is added to them" },
};

export const SAMPLING_FLAGS: Flags = {
  "max-tokens": {
    value: "N",
    help: "Most new tokens (default: up to an end token or the context)",
  },
  "temperature": { value: "T", help: "0 is greedy (default: the model's own, or 0.8)" },
  "top-k": { value: "K", help: "Keep the K likeliest tokens" },
  "top-p": { value: "P", help: "Keep the likeliest tokens whose probabilities reach P" },
  "min-p": { value: "P", help: "Drop tokens less than P times as likely as the best" },
  "seed": { value: "N", help: "The same seed gives the same text (default: random, and reported)" },
  "stop": { value: "TEXT", help: "End just before this text; may be repeated" },
  "ignore-eos": { help: "Go on past end tokens" },
  "repetition-penalty": { value: "R", help: "Above 1 discourages tokens already seen" },
  "presence-penalty": { value: "P", help: "Taken from the logit of each token already written" },
  "frequency-penalty": { value: "P", help: "The same, for each time that it was written" },
  "logit-bias": {
    value: "ID=BIAS",
    help: "Add to a token's logit, or ban it with -inf; may be repeated",
  },
  "logprobs": { value: "N", help: "With --json, give log-probabilities and N alternatives" },
  ...DRAFT_FLAGS,
};
