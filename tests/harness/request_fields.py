"""What each field of the engines' request models does to a prompt, as read in their source.

The end-to-end tests check that the gateway treats each field so, and those on real engines that none is missing.
"""

from harness.chat import Json, message, words
from harness.client import CHAT, COMPLETIONS

MESSAGES = "/v1/messages"
RESPONSES = "/v1/responses"
GENERATE = "/generate"
TOKENS = "/inference/v1/generate"

_TEXT = words("fields", 400)
_TOOLS = [{"type": "function", "name": "f"}]
_SALTS: Json = {"cache_salt": "a", "extra_key": "a", "lora_path": "a"}
_CUT: Json = {"add_special_tokens": False, "truncate_prompt_tokens": 300}
_TEMPLATE: Json = {"tools": _TOOLS, "chat_template_kwargs": {"a": 1}, **_SALTS}

BODIES: dict[str, Json] = {
    CHAT: {"messages": [message("user", _TEXT)]},
    COMPLETIONS: {"prompt": _TEXT},
    MESSAGES: {"messages": [message("user", _TEXT)]},
    RESPONSES: {"input": _TEXT},
    GENERATE: {"text": _TEXT},
    TOKENS: {"token_ids": list(range(400))},
}

# Each with a value that changes the start of the route's body above.
CHANGE_THE_START: dict[str, Json] = {
    CHAT: {
        **_TEMPLATE,
        **_CUT,
        "messages": [message("user", "other")],
        "input_ids": [1, 2],
        "documents": [{"text": "a"}],
        "chat_template": "a",
        "reasoning_effort": "low",
        "thinking": {"type": "disabled"},
    },
    COMPLETIONS: {**_SALTS, **_CUT, "prompt": "other", "suffix": "a"},
    MESSAGES: {
        **_TEMPLATE,
        "messages": [message("user", "other")],
        "system": "a",
        "thinking": {"type": "disabled"},
        "output_config": {"effort": "low"},
    },
    RESPONSES: {
        **_TEMPLATE,
        "input": "other",
        "instructions": "a",
        "reasoning": {"effort": "low"},
        "prompt": {"id": "a"},
        "previous_input_messages": [message("user", "a")],
    },
    GENERATE: {**_SALTS, "text": "other", "input_ids": [1, 2], "lora_id": "a"},
    TOKENS: {"cache_salt": "a", "token_ids": [7, 8]},
}


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# They count with another field, or on some templates.
COUNT_SOMETIMES = _names("model previous_response_id response_format text tool_choice truncation_side")

MEDIA = _names("""
    audio_data content_parts doc_split_options features image_data image_max_dynamic_patch images_config
    max_dynamic_patch media_io_kwargs min_dynamic_patch mm_processor_kwargs use_audio_in_video video_config video_data
    video_max_dynamic_patch""")

MAY_SKIP_THE_CACHE = _names("""
    bidir_prefix_len decision_layout echo input_embeds kv_transfer_params logprob_start_len logprobs
    multi_item_delimiter_indices positional_embed_overrides prompt_embeds prompt_logprobs return_logprob routed_dp_rank
    sampling_params session_params token_indices_to_pool use_beam_search""")

# The last is of a prompt that is too long.
CHANGE_THE_END = _names("add_generation_prompt continue_final_message task truncation")

DECODE = _names("""
    allowed_token_ids bad_words best_of custom_logit_processor custom_params ebnf frequency_penalty ignore_eos
    json_schema length_penalty logit_bias max_completion_tokens max_output_tokens max_thinking_tokens max_tokens
    max_tool_calls min_p min_tokens n parallel_tool_calls presence_penalty reasoning_ended reasoning_parser_kwargs regex
    repetition_detection repetition_penalty require_reasoning seed stop stop_regex stop_sequences stop_token_ids
    structured_outputs temperature thinking_token_budget top_k top_p vllm_xargs watermark watermarking""")

SHAPE_THE_REPLY = _names("""
    enable_response_messages include include_reasoning include_stop_str_in_output logprob_token_ids mm_payload
    no_stop_trim output_mode return_bytes return_cached_tokens_details return_entropy
    return_flat_raw_output_top_logprobs return_flat_raw_sampling_mask return_flat_raw_sampling_mask_b64
    return_flat_raw_top_logprobs return_flat_raw_top_logprobs_b64 return_hidden_states return_indexer_topk
    return_input_ids_in_sglext return_meta_info return_mm_kwargs return_output_ids_in_sglext return_prompt_text
    return_prompt_token_ids return_routed_experts return_sampling_mask return_spec_tokens_details
    return_text_in_logprobs return_token_ids return_token_offsets return_tokens_as_token_ids routed_experts_prompt_start
    routed_experts_start_len sampling_logprobs_mode separate_reasoning skip_special_tokens
    spaces_between_special_tokens stream stream_interval stream_options stream_reasoning token_ids_logprob
    token_ids_logprob_rows token_offsets top_logprobs top_logprobs_num""")

BOOKKEEPING = _names("""
    background betas bootstrap_host bootstrap_pair_key bootstrap_port bootstrap_room conversation_id custom_labels
    decode_tp_size disagg_prefill_dp_rank ec_transfer_params encoder_handoff encoder_urls external_trace_header
    http_worker_ipc kv_hints log_metrics metadata mm_content_hashes mm_hashes mm_routing_labels modalities
    need_wait_for_mm_inputs no_logs num_items_assigned priority prompt_cache_key received_time request_id rid
    routing_key service_tier session_id store user""")

LEAVE_THE_START = MEDIA | MAY_SKIP_THE_CACHE | CHANGE_THE_END | DECODE | SHAPE_THE_REPLY | BOOKKEEPING


def classified(path: str) -> frozenset[str]:
    return COUNT_SOMETIMES | LEAVE_THE_START | CHANGE_THE_START[path].keys()
