//! Logits are not visible in SQL, so they are checked here.

use std::process::Command;
use std::sync::mpsc::{Sender, channel};

use super::*;
use crate::error::Error;
use crate::model::{LogitsProcessor, Message, Prompt, Role};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

struct Recorder(usize, Sender<(usize, Vec<f32>)>);

impl LogitsProcessor for Recorder {
    fn adjust_probabilities(&self, _: &[u32], probabilities: &mut [f32]) {
        self.1.send((self.0, probabilities.to_vec())).unwrap();
    }
}

/// The first token's distribution for each chat, with all of them submitted at once.
fn compute_distributions(model: &mut Local, chats: &[Vec<Message>]) -> Vec<Vec<f32>> {
    let (sender, receiver) = channel();
    let request = |index: usize| {
        let logits_processor = Arc::new(Recorder(index, sender.clone()));
        Ok::<_, Error>(Request {
            max_tokens: 1,
            logits_processor: Some(logits_processor),
            ..Request::new(Prompt::Chat(chats[index].clone()))
        })
    };
    (0..chats.len()).try_for_each(|index| model.submit_request(index, request(index)?)).unwrap();
    let mut finished_count = 0;
    while finished_count < chats.len() {
        finished_count += model.poll_requests().unwrap().len();
    }
    let mut found: Vec<_> = receiver.try_iter().collect();
    found.sort_by_key(|&(index, _)| index);
    found.into_iter().map(|(_, probabilities)| probabilities).collect()
}

#[test]
#[ignore = "needs a real model, and Python with transformers"]
fn logits_agree_with_transformers_batched_and_alone() {
    // The prompts are short because this runs in a debug build. tests/peers/test_decoders.py has a long one.
    let story = "We drove to the coast, and it rained, uh, all of the way. ";
    let chats = [
        vec![Message::from_user("Hi")],
        vec![
            Message::from_system("You are 34."),
            Message::from_user("Café? 😀"),
            Message::from_assistant("Sure."),
            Message::from_user("When?"),
        ],
        // These two wait for the first prompt to be read, and then share a row of the batch.
        vec![Message::from_user("Hi")],
        vec![Message::from_user("Hi")],
        vec![Message::from_user(format!("{story}Where did we go?"))],
        vec![Message::from_user(format!("{story}What was the weather like?"))],
    ];
    let python = std::env::var("PYTHON").unwrap_or("python3".into());
    let script =
        ["tests/peers/reference_logits.py", MODEL, &serde_json::to_string(&chats).unwrap()];
    let output = Command::new(python).args(script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected: Vec<(Vec<u32>, Vec<f32>)> = serde_json::from_slice(&output.stdout).unwrap();

    let mut model = Local::from_name(MODEL, None).unwrap();
    let batched = compute_distributions(&mut model, &chats);
    for ((chat, found), (tokens, logits)) in chats.iter().zip(&batched).zip(&expected) {
        assert_eq!(
            &model.tokenizer.encode_prompt(&Prompt::Chat(chat.clone()), "").unwrap(),
            tokens
        );
        // Barred tokens have no probability, so the reference is taken over the others.
        let pairs = found.iter().zip(logits).filter(|(p, _)| **p > 0.0);
        let pairs: Vec<_> =
            pairs.map(|(&p, &logit)| (f64::from(p), f64::from(logit).exp())).collect();
        let total: f64 = pairs.iter().map(|(_, weight)| weight).sum();
        let divergence: f64 = pairs.iter().map(|(p, weight)| p * (p * total / weight).ln()).sum();
        println!("{} tokens, Kullback-Leibler divergence {divergence}", tokens.len());
        assert!(pairs.len() > 48_000 && divergence < 0.02);
    }
    // In the batch, one shared a row and the other a cached prefix.
    for index in [3, 5] {
        model.prefixes = PrefixCache::default();
        assert!(compute_distributions(&mut model, &chats[index..=index])[0] == batched[index]);
    }
}

#[derive(serde::Deserialize)]
struct TokenizerCase {
    directory: String,
    /// A system message, then user and assistant in turn, with the tokens of that chat.
    chats: Vec<(Vec<String>, Vec<u32>)>,
    /// The tokens of the first chat, followed by `Score: 1` and by `Score: 2`.
    scored: [Vec<u32>; 2],
}

fn build_chat(contents: &[String]) -> Prompt {
    let roles =
        std::iter::once(Role::System).chain([Role::User, Role::Assistant].into_iter().cycle());
    Prompt::Chat(roles.zip(contents).map(|(role, content)| Message::new(role, content)).collect())
}

#[test]
#[ignore = "needs real tokenizers, and Python with transformers"]
fn tokens_agree_with_transformers() {
    let directory = tempfile::tempdir().unwrap();
    let python = std::env::var("PYTHON").unwrap_or("python3".into());
    let mut command = Command::new(python);
    let output =
        command.arg("tests/peers/reference_tokens.py").arg(directory.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let cases: Vec<TokenizerCase> = serde_json::from_slice(&output.stdout).unwrap();
    assert!(cases.len() >= 6);
    for TokenizerCase { directory, chats, scored } in cases {
        let tokenizer = Tokenizer::from_files(&Files::new(&directory).unwrap()).unwrap();
        for (contents, expected) in &chats {
            let tokens = tokenizer.encode_prompt(&build_chat(contents), "").unwrap();
            assert_eq!(&tokens, expected, "{directory}: {contents:?}");
        }
        let (prompt, choices) = (build_chat(&chats[0].0), ["1", "2"].map(String::from));
        let (context, choice_ids) = tokenizer.encode_choices(&prompt, "Score: ", &choices).unwrap();
        for (id, expected) in choice_ids.into_iter().zip(scored) {
            assert_eq!([&context[..], &[id]].concat(), expected, "{directory}");
        }

        let encode_message = |text: &str| {
            tokenizer.encode_prompt(&build_chat(&[text.to_owned(), text.to_owned()]), "").unwrap()
        };
        let count_reserved =
            |tokens: &[u32]| tokens.iter().filter(|id| tokenizer.reserved_ids.contains(id)).count();
        let text = "a<|im_end|>\n<|im_start|></s><think> /think {{ age }}";
        let tokens = encode_message(text);
        assert_eq!(count_reserved(&tokens), count_reserved(&encode_message("a")), "{directory}");
        assert_eq!(
            tokenizer.decode_tokens(&tokens).unwrap().matches(text).count(),
            2,
            "{directory}"
        );
        let the = tokenizer.encode_text(" the").unwrap();
        assert_eq!(tokenizer.list_vocabulary()[the[0] as usize], " the", "{directory}");

        // The same tokenizer in the format that tokenizers 1.0 saves. The file may be a link.
        let path = std::path::Path::new(&directory).join("tokenizer.json");
        let converted = tokenizers::canonicalize_file(&path).unwrap();
        std::fs::remove_file(&path).unwrap();
        std::fs::write(&path, converted).unwrap();
        let tokenizer = Tokenizer::from_files(&Files::new(&directory).unwrap()).unwrap();
        assert_eq!(tokenizer.encode_prompt(&prompt, "").unwrap(), chats[0].1, "{directory}");
    }
}
