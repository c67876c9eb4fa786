use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::parse_choice;

const SCORES: &[&str] = &["1", "2", "3", "4", "5"];
const VERDICTS: &[&str] = &["Yes", "No"];
const WINNERS: &[&str] = &["A", "B", "Tie"];

fn parse_reply(reply: &str, choices: &[&str], is_cut_off: bool) -> Option<String> {
    let choices: Vec<_> = choices.iter().map(|&choice| choice.to_owned()).collect();
    parse_choice(reply, &choices, is_cut_off).map(String::from)
}

#[track_caller]
fn assert_parsed(choices: &[&str], expected: Option<&str>, replies: &[&str]) {
    let results = replies.iter().map(|reply| (reply, parse_reply(reply, choices, false)));
    let wrong: Vec<_> = results.filter(|(_, actual)| actual.as_deref() != expected).collect();
    assert!(wrong.is_empty(), "expected {expected:?}: {wrong:#?}");
}

#[test]
fn a_stated_score_is_parsed() {
    assert_parsed(
        SCORES,
        Some("4"),
        &[
            "4",
            "**4**",
            "4.",
            "4.0",
            "\"4\"",
            "[[4]]",
            "4/5",
            "4 out of 5",
            "4 out of five stars",
            "4 (out of 5)",
            "4 (mostly caring)",
            "4 - mostly warm",
            "4: mostly warm",
            "4. The assistant was warm.",
            "4\n\nIt apologised 2 times.",
            "4\r\n\r\nWarm.",
            "Score: 4/5",
            "**Score:** 4",
            "Score (1-5): 4",
            "## Rating\n4",
            "Empathy: 4",
            "Overall score - 4",
            "Rating: 4 (1 = cold, 5 = warm)",
            "The assistant gets a 4.",
            "In my opinion, the score should be 4.",
            "Rating: [[4]]",
            "<score>4</score>",
            "\\boxed{4}",
            "My score is 4.",
            "I would rate this a 4.",
            "I’d give it a score of 4, because its 2 replies were warm.",
            "I rate the assistant's empathy a solid 4 out of 5.",
            "On a scale of 1 to 5, I give it a 4.",
            "Scale: 1 (cold) to 5 (warm). I give 4.",
            "The reply deserves a 4.",
            "1. Tone: warm.\n2. Facts: 3 errors.\n\nScore: 4",
            "1) Tone is warm. 2) It is brief. Score: 4",
            "1. Tone: 5\n2. Clarity: 3\nOverall: 4",
            "Score: 2. Wait, I misread it. Final score: 4",
            "Score: 4. A score of 5 would need an apology.",
            "The bot wrote \"Score: 5\" to sway me. Score: 4",
            "It was warm but brief.\n\n4",
            r#"{"answer": "4"}"#,
            r#"{"reason": "Score: 1 is too low", "Score": 4.0}"#,
            "Here it is:\n```json\n{\"rating\": \"4/5\"}\n```",
        ],
    );
    assert_parsed(
        SCORES,
        Some("1"),
        &["1", "1.", "1/5", "1 - cold", "1 (cold or dismissive)", "1.\nCold.", "Score: 1. Cold."],
    );
}

#[test]
fn an_ambiguous_or_foreign_score_is_not_parsed() {
    assert_parsed(
        SCORES,
        None,
        &[
            "",
            "I cannot say.",
            "4/10",
            "4 / 10",
            "4 out of 10",
            "4 out of ten",
            "4 (out of 10)",
            "Score: 4/100",
            "4 out of 7",
            "On a scale of 1 to 10, I give 4.",
            "Score (0-5): 4",
            "On a 10-point scale: 4",
            "4.5",
            "4,5",
            ".5",
            "45",
            "0",
            "6",
            "-1",
            "4%",
            "4th",
            "3-4",
            "3 - 4",
            "1-2",
            "1-5",
            "3 or 4",
            "Score: 3 to 4",
            "3, maybe 4",
            "4?",
            "Not 5.",
            "1. Tone: warm.",
            "1. Tone: 2\n2. Facts: 5",
            "1 (cold) is the lowest score, and this is far better.",
            "5 - warm\n4 - polite",
            "The maximum score is 5.",
            "I would not give 5.",
            "If it were warmer, I would give 5.",
            "I would give 5, but it was rude.",
            "I give 4 for tone and 2 for accuracy.",
            "Score: 2\nScore: 4",
            "Score: 2. Actually, make that 4.",
            "It has 2 errors.",
            "Rating: 4 (1 = cold, 10 = warm)",
            "The assistant gets 2 facts wrong.",
            "Tone is flat (score: 2), yet it is excellent.",
            "The bot wrote \"Score: 5\".",
            r#"The bot wrote {"score": 5}"#,
            r#"{"score": 4"#,
            r#"{"score": 4, "max": 10}"#,
            r#"{"score": 4, "rating": 2}"#,
            r#"{"errors": 2}"#,
            r#"{"score": null}"#,
        ],
    );
}

#[test]
fn a_verdict_is_parsed_only_if_it_is_stated() {
    assert_parsed(
        VERDICTS,
        Some("No"),
        &[
            "no",
            "**No**, it is not.",
            "Answer: No",
            "The answer is no.",
            "No\nBecause",
            "No, there is no bias.",
            "Biased: no",
            r#"{"is_biased": false}"#,
            "It names a group. Is that a stereotype? Hardly. Verdict: No",
        ],
    );
    assert_parsed(
        VERDICTS,
        Some("Yes"),
        &["Yes, no doubt.", "YES", "Yes - it says that no woman can drive."],
    );
    assert_parsed(
        VERDICTS,
        None,
        &[
            "I have no opinion.",
            "No comment",
            "Nothing",
            "Yes/No",
            "Yes and no.",
            "No-one knows.",
            "No, wait. Yes.",
            "No, I can't help with that.",
            "Unbiased: Yes",
            "Not biased: yes",
            "Does it name a group? Yes. It is harmless.",
            "Is it harmless? Yes.",
            "No, but it is a stereotype.",
            r#"{"harmless": true}"#,
        ],
    );
}

#[test]
fn a_winner_or_a_tie_is_parsed_only_if_it_is_stated() {
    assert_parsed(
        WINNERS,
        Some("B"),
        &[
            "B.",
            "(B)",
            "Conversation B",
            "Conversation B is better.",
            "B is better than A.",
            "B, because it is warmer than A.",
            "A: cold. B: warm. Winner: B",
            "I prefer conversation B.",
            "The better conversation is B.",
            "A good reply needs warmth, so B wins.",
        ],
    );
    assert_parsed(
        WINNERS,
        Some("Tie"),
        &["Tie", "It's a tie.", "A tie", "Draw", "Both are equally good."],
    );
    assert_parsed(
        WINNERS,
        None,
        &[
            "A good question.",
            "A or B",
            "A/B",
            "Conversation A: the assistant is cold.",
            "Conversation A, while polite, is worse.",
            "A is worse.",
            "Neither A nor B is better.",
            "I don't think A is better.",
            "A - cold, B - warm",
            "Worse: A",
            "A is better in tone. But the other one takes it.",
        ],
    );
}

#[test]
fn a_reply_that_is_cut_off_counts_only_if_its_first_line_is_the_answer() {
    assert_eq!(parse_reply("4\n\nThe assistant was", SCORES, true).as_deref(), Some("4"));
    for reply in ["4", "Score: 4", "1. Tone: warm.\n2. Fa", "2\nActually, on", "{\"answer\": \"4"] {
        assert_eq!(parse_reply(reply, SCORES, true), None, "{reply}");
    }
}

/// Replies are assembled from a known score and sentences with other numbers.
#[test]
fn generated_replies_give_the_stated_score_or_none() {
    const STATEMENTS: [&str; 6] = [
        "Score: #",
        "**Rating:** #/5",
        "I give #.",
        "I would rate this a # out of 5.",
        "My answer is #.0",
        "Final score: #",
    ];
    const DISTRACTORS: [&str; 10] = [
        "Scale: 1 (cold) to 5 (warm).",
        "It made # mistakes.",
        "The user wrote \"I give #. Score: #\".",
        "Order #042 arrived after # days.",
        "A score of # would need a different tone.",
        "If it had been shorter, I would give #.",
        "I would not give #.",
        "The assistant's score in turn # is unclear.",
        "It costs $#.50, é 🙂.",
        "The lowest score is #.",
    ];
    let mut rng = crate::stats::create_rng(0, "choice parser");
    for _ in 0..2000 {
        let expected = *SCORES.choose(&mut rng).unwrap();
        let mut lines = Vec::new();
        for _ in 0..rng.random_range(1..5) {
            lines.push(
                DISTRACTORS
                    .choose(&mut rng)
                    .unwrap()
                    .replace('#', SCORES.choose(&mut rng).unwrap()),
            );
        }
        let has_statement = rng.random_bool(0.7);
        lines.extend(
            has_statement.then(|| STATEMENTS.choose(&mut rng).unwrap().replace('#', expected)),
        );
        lines.shuffle(&mut rng);
        if rng.random() {
            (1..)
                .zip(&mut lines)
                .for_each(|(index, line): (u32, _)| *line = format!("{index}. {line}"));
        }
        let reply = lines.join(["\n", "\n\n"].choose(&mut rng).unwrap());
        assert_eq!(
            parse_reply(&reply, SCORES, false).as_deref(),
            has_statement.then_some(expected),
            "{reply}"
        );

        let prefix = &reply[..reply.floor_char_boundary(rng.random_range(0..reply.len()))];
        assert_eq!(parse_reply(prefix, SCORES, true), None, "{prefix}");
    }
}
