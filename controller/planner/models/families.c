#include "controller/planner/models/families.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/text/heading.h"
#include "base/text/scan.h"

#define CLASSIC (PLAIN_MLP | DROPOUT | INPUT_BIASES | OUTPUT_BIAS)
#define SHAPE(layers, hidden, heads, width, vocabulary)                                  \
    " num_hidden_layers=" #layers " hidden_size=" #hidden " num_attention_heads=" #heads \
    " intermediate_size=" #width " vocab_size=" #vocabulary

const struct family guessed_family = {"", "", GUESSED | TIED | BIASES_BY_KEY | MLP_BIAS_BY_KEY, ""};

/* clang-format off */
static const struct family families[] = {
    {.types = "bert", .classes = "Bert",
     .traits = CLASSIC | LEARNED_POSITIONS | POOLER | TIED,
     .defaults = SHAPE(12, 768, 12, 3072, 30522) " max_position_embeddings=512 type_vocab_size=2"},
    {.types = "gpt2", .classes = "GPT2",
     .traits = CLASSIC | LEARNED_POSITIONS | TIED,
     .defaults = SHAPE(12, 768, 12, 0, 50257) " max_position_embeddings=1024"},
    {.types = "gpt_neox", .classes = "GPTNeoX",
     .traits = CLASSIC | BIASES_BY_KEY,
     .defaults = SHAPE(44, 6144, 64, 24576, 50432)},
    {.types = "llama", .classes = "Llama",
     .traits = BIASES_BY_KEY | MLP_BIAS_BY_KEY,
     .defaults = SHAPE(32, 4096, 32, 11008, 32000)},
    {.types = "llama4_text llama4", .classes = "Llama4",
     .traits = BIASES_BY_KEY | EXPERTS | WIDE_EXPERTS | SHARED_EXPERT,
     .defaults = SHAPE(48, 5120, 40, 8192, 202048) " num_key_value_heads=8 head_dim=128"
                 " intermediate_size_mlp=16384 num_local_experts=16 num_experts_per_tok=1"
                 " attention_chunk_size=8192"},
    {.types = "mistral", .classes = "Mistral",
     .traits = WINDOWS,
     .defaults = SHAPE(32, 4096, 32, 14336, 32000) " num_key_value_heads=8"},
    {.types = "mixtral", .classes = "Mixtral",
     .traits = WINDOWS | EXPERTS | WIDE_EXPERTS,
     .defaults = SHAPE(32, 4096, 32, 14336, 32000) " num_key_value_heads=8 num_local_experts=8"
                 " num_experts_per_tok=2"},
    {.types = "qwen2", .classes = "Qwen2",
     .traits = INPUT_BIASES,
     .defaults = SHAPE(32, 4096, 32, 22016, 151936) " num_key_value_heads=32"},
    {.types = "qwen2_moe", .classes = "Qwen2Moe",
     .traits = INPUT_BIASES | EXPERTS | SHARED_GATE,
     .defaults = SHAPE(24, 2048, 16, 5632, 151936) " num_key_value_heads=16 num_local_experts=60"
                 " num_experts_per_tok=4 moe_intermediate_size=1408"
                 " shared_expert_intermediate_size=5632"},
    {.types = "qwen3", .classes = "Qwen3",
     .traits = BIASES_BY_KEY | QK_NORMS,
     .defaults = SHAPE(32, 4096, 32, 22016, 151936) " num_key_value_heads=32 head_dim=128"},
    {.types = "qwen3_moe", .classes = "Qwen3Moe",
     .traits = BIASES_BY_KEY | QK_NORMS | EXPERTS,
     .defaults = SHAPE(24, 2048, 32, 6144, 151936) " num_key_value_heads=4 num_local_experts=128"
                 " num_experts_per_tok=8 moe_intermediate_size=768"},
    {.types = "deepseek_v2", .classes = "DeepseekV2",
     .traits = LOW_RANK | EXPERTS | DENSE_FIRST,
     .defaults = " q_lora_rank=1536 kv_lora_rank=512 qk_nope_head_dim=128 qk_rope_head_dim=64"
                 " v_head_dim=128"},
    {.types = "deepseek_v3 kimi_k2", .classes = "DeepseekV3",
     .traits = LOW_RANK | EXPERTS | DENSE_FIRST | ROUTER_BIAS,
     .defaults = SHAPE(61, 7168, 128, 18432, 129280) " q_lora_rank=1536 kv_lora_rank=512"
                 " qk_nope_head_dim=128 qk_rope_head_dim=64 v_head_dim=128 num_local_experts=256"
                 " num_experts_per_tok=8 moe_intermediate_size=2048 n_shared_experts=1"
                 " first_k_dense_replace=3"},
    {.types = "gpt_oss", .classes = "GptOss",
     .traits = INPUT_BIASES | OUTPUT_BIAS | BIASES_BY_KEY | SINKS | EXPERTS | WIDE_EXPERTS |
               EXPERT_BIASES | ROUTER_BIAS | WINDOWS,
     .defaults = SHAPE(36, 2880, 64, 2880, 201088) " num_key_value_heads=8 head_dim=64"
                 " num_local_experts=128 num_experts_per_tok=4 sliding_window=128"
                 " sliding_window_pattern=2"},
    {.types = "gemma", .classes = "Gemma",
     .traits = TIED | BIASES_BY_KEY,
     .defaults = SHAPE(28, 3072, 16, 24576, 256000) " num_key_value_heads=16 head_dim=256"},
    {.types = "gemma2", .classes = "Gemma2",
     .traits = TIED | BIASES_BY_KEY | FOUR_NORMS | WINDOWS,
     .defaults = SHAPE(26, 2304, 8, 9216, 256000) " num_key_value_heads=4 head_dim=256"
                 " sliding_window=4096 sliding_window_pattern=2"},
    {.types = "gemma3_text gemma3", .classes = "Gemma3",
     .traits = TIED | BIASES_BY_KEY | FOUR_NORMS | QK_NORMS | WINDOWS,
     .defaults = SHAPE(26, 2304, 8, 9216, 262208) " num_key_value_heads=4 head_dim=256"
                 " sliding_window=4096 sliding_window_pattern=6"},
    {.types = "phi", .classes = "Phi",
     .traits = PLAIN_MLP | INPUT_BIASES | OUTPUT_BIAS | ONE_NORM | HEAD_BIAS,
     .defaults = SHAPE(24, 2048, 32, 8192, 51200)},
    {.types = "phi3", .classes = "Phi3",
     .traits = WINDOWS,
     .defaults = SHAPE(32, 3072, 32, 8192, 32064)},
};
/* clang-format on */

const struct family *family_of_type(const char *type)
{
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        if (word_is_among(type, families[i].types))
            return &families[i];
    return NULL;
}

const struct family *family_of_class(const char *name)
{
    static const char *const endings[] = {"For", "Model", "TextModel", "LMHead", "DoubleHeads"};

    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        size_t length = strlen(families[i].classes);

        for (size_t at = 0; at < ARRAY_SIZE(endings); at++)
            if (strncmp(name, families[i].classes, length) == 0 &&
                starts_with(name + length, endings[at]))
                return &families[i];
    }
    return NULL;
}

uint32_t family_default(const struct family *family, const char *key)
{
    char word[64];
    int length = snprintf(word, sizeof(word), " %s=", key);
    const char *found = strstr(family->defaults, word);

    return found ? (uint32_t)strtoul(found + length, NULL, 10) : 0;
}
