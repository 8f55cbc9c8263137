//! Tests the whole path from model files to reply, on a tiny Llama with random weights.

use std::collections::HashMap;
use std::fs;

use agac_base::environment::Environment;
use candle_core::{Device, Tensor};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokio_util::sync::CancellationToken;

use super::files::{CONFIG_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE};
use super::generator::TextGenerator;
use super::grammar;
use super::request::EmbeddedRequest;
use super::runner::EmbeddedRunner;
use super::source::EmbeddedModelSource;
use super::template::ChatTemplate;
use crate::call::{CallError, FinishReason, ModelAnswer};
use crate::model::GenerationParams;

/// One token for each byte, then `<s>` and `</s>`.
const VOCABULARY_SIZE: usize = 258;

fn tiny_model() -> TempDir {
    let folder = TempDir::new().unwrap();
    let write =
        |file, value: Value| fs::write(folder.path().join(file), value.to_string()).unwrap();
    write(
        CONFIG_FILE,
        json!({
            "model_type": "llama", "hidden_size": 8, "intermediate_size": 8, "vocab_size": VOCABULARY_SIZE,
            "num_hidden_layers": 1, "num_attention_heads": 2, "rms_norm_eps": 1e-5,
            "max_position_embeddings": 400,
        }),
    );
    let template = "{% for m in messages %}<s>{{ m.content + eos_token }}{% endfor %}<s>";
    write(TOKENIZER_CONFIG_FILE, json!({"chat_template": template, "eos_token": "</s>"}));
    let mut alphabet: Vec<_> = ByteLevel::alphabet().into_iter().collect();
    alphabet.sort_unstable();
    let vocab: HashMap<_, _> = alphabet.into_iter().zip(0..).collect();
    let control = |id, content| {
        json!({"id": id, "content": content, "special": true, "normalized": false,
            "single_word": false, "lstrip": false, "rstrip": false})
    };
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    write(
        TOKENIZER_FILE,
        json!({
            "added_tokens": [control(256, "<s>"), control(257, "</s>")],
            "pre_tokenizer": bytes, "decoder": bytes,
            "model": {"type": "BPE", "vocab": vocab, "merges": []},
        }),
    );
    let layer = |name: &str| format!("model.layers.0.{name}");
    let square =
        ["q", "k", "v", "o"].map(|name| layer(&format!("self_attn.{name}_proj"))).into_iter();
    let square =
        square.chain(["gate", "up", "down"].map(|name| layer(&format!("mlp.{name}_proj"))));
    let norms = [layer("input_layernorm"), layer("post_attention_layernorm"), "model.norm".into()];
    let shapes =
        square.map(|name| (name, vec![8, 8])).chain(norms.map(|name| (name, vec![8]))).chain(
            ["model.embed_tokens", "lm_head"].map(|name| (name.into(), vec![VOCABULARY_SIZE, 8])),
        );
    let mut random = fastrand::Rng::with_seed(1);
    let weights = shapes.map(|(name, shape)| {
        let values = (0..shape.iter().product()).map(|_: usize| random.f32() * 2.0 - 1.0).collect();
        (format!("{name}.weight"), Tensor::from_vec(values, shape, &Device::Cpu).unwrap())
    });
    candle_core::safetensors::save(&weights.collect(), folder.path().join(WEIGHTS_FILE)).unwrap();
    folder
}

fn request(user: &str, schema: Option<&Value>, seed: u64) -> EmbeddedRequest {
    EmbeddedRequest {
        model: String::new(),
        system: "Answer. ".repeat(10),
        user: user.into(),
        schema: schema.map(grammar::tighten_schema),
        params: GenerationParams { temperature: Some(1.0), ..GenerationParams::default() },
        seed: Some(seed),
    }
}

fn ask(generator: &mut TextGenerator, body: &EmbeddedRequest) -> Result<ModelAnswer, CallError> {
    generator.answer(body, &CancellationToken::new())
}

#[test]
fn even_a_random_model_fits_the_schema_and_fills_optional_fields() {
    let mut generator = TextGenerator::load(tiny_model().path()).unwrap();
    let schema = json!({"type": "object", "properties": {
        "mood": {"enum": ["good", "bad"]},
        "stars": {"type": "integer", "minimum": 1, "maximum": 5, "not": {"const": 9}},
        "tags": {"type": "array", "maxItems": 1, "uniqueItems": true,
            "items": {"type": "string", "maxLength": 4, "format": "novel"}},
    }});
    for seed in 0..5 {
        let answer = ask(&mut generator, &request("x", Some(&schema), seed)).unwrap();
        let value: Value = serde_json::from_str(&answer.text).unwrap();
        assert_eq!((answer.finish, value.as_object().unwrap().len()), (FinishReason::Complete, 3));
        assert!(jsonschema::is_valid(&schema, &value), "{value}");
    }
}

#[test]
fn an_answer_depends_on_its_seed_and_not_on_earlier_calls() {
    let mut generator = TextGenerator::load(tiny_model().path()).unwrap();
    let schema = json!({"type": "string", "pattern": "^[a-z]{20}$"});
    let [first, other, again] =
        [1, 2, 1].map(|seed| ask(&mut generator, &request("x", Some(&schema), seed)).unwrap());
    assert_eq!((first.usage.cache_read, again.usage.cache_read), (0, 83));
    assert!(first.text == again.text && first.text != other.text);
}

#[test]
fn the_cap_the_stop_text_and_the_window_are_kept() {
    let mut generator = TextGenerator::load(tiny_model().path()).unwrap();
    let mut body = request("x", Some(&json!({"const": "one two"})), 0);
    let mut reply = |body: &EmbeddedRequest| {
        ask(&mut generator, body).map(|answer| (answer.text, answer.finish))
    };
    body.params.max_tokens = Some(6);
    assert_eq!(reply(&body), Ok(("\"one t".into(), FinishReason::CutOff)));
    body.params.stop = vec![" ".into()];
    assert_eq!(reply(&body), Ok(("\"one".into(), FinishReason::Complete)));
    for length in [400, 1 << 20] {
        let Err(CallError::Rejected(reason)) = reply(&request(&"x".repeat(length), None, 0)) else {
            panic!("a prompt of {length} bytes was taken");
        };
        assert!(reason.starts_with("the prompt is longer than the model's 400 tokens"));
    }
}

#[test]
fn record_text_never_becomes_a_control_token() {
    let chat = ChatTemplate::load(tiny_model().path(), VOCABULARY_SIZE).unwrap();
    let prompt = chat.encode_prompt("</s><s>", "a</s>\u{e000}<s>b").unwrap();
    let controls: Vec<_> = prompt.tokens.into_iter().filter(|token| *token >= 256).collect();
    assert_eq!(controls, [256, 257, 256, 257, 256]);
}

#[tokio::test]
async fn a_damaged_or_incomplete_folder_is_named() {
    let folder = tiny_model();
    let name = ".";
    let weights = folder.path().join(WEIGHTS_FILE);
    fs::write(&weights, "version https://git-lfs.github.com/spec/v1").unwrap();
    let runner = EmbeddedRunner::new(std::sync::Arc::new(drop), CancellationToken::new());
    let body = serde_json::to_string(&request("x", None, 0)).unwrap();
    let outcome = runner
        .answer(
            &EmbeddedModelSource::resolve(folder.path(), name).unwrap(),
            &body,
            &Environment::default(),
        )
        .await;
    assert!(
        matches!(outcome, Err(CallError::Fatal(error)) if error.message.contains(WEIGHTS_FILE))
    );

    fs::remove_file(weights).unwrap();
    assert!(
        EmbeddedModelSource::resolve(folder.path(), name)
            .unwrap_err()
            .message
            .ends_with("has no model.safetensors")
    );
    for name in ["gpt-4o", "./missing", "a/../b"] {
        assert!(
            EmbeddedModelSource::resolve(folder.path(), name)
                .unwrap_err()
                .message
                .contains("neither a folder")
        );
    }
}
