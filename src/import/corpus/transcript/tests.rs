//! Random dialogues, written in each text format and read back.

use proptest::prelude::*;

use super::{cha, subtitles, whatsapp};
use crate::import::corpus::request::Source;
use crate::import::time::format_duration;

const SOURCE: Source = Source { name: "test", id: "1", is_in_directory: false };

proptest! {
    #![proptest_config(crate::create_proptest_config())]

    #[test]
    fn each_format_reads_back_its_turns(
        turns in prop::collection::vec(("ANN|BO", "[a-cé开']{1,4}( [a-c]{1,3}){0,3}"), 1..6),
        interval in 1..9000_u32,
        line_end in "\n|\r\n|\r",
    ) {
        let expected = Vec::from_iter((0..).zip(turns).map(|(index, (speaker, text))| (f64::from(index * interval), speaker, text)));
        let write = |header: &str, format_turn: fn(f64, &str, &str) -> String| {
            let turns = expected.iter().map(|(seconds, speaker, text)| format_turn(*seconds, speaker, text));
            (header.to_owned() + &turns.collect::<String>()).replace('\n', &line_end)
        };
        for builder in [
            subtitles::read_transcript(SOURCE, &write("WEBVTT\n\n", |seconds, speaker, text| format!("{0}.000 --> {0}.500\n<v {speaker}>{text}</v>\n\n", format_duration(seconds))))?,
            subtitles::read_transcript(SOURCE, &write("", |seconds, speaker, text| format!("1\n{0},000 --> {0},500\n{speaker}: {1}\n\n", format_duration(seconds), text.replace(' ', "\n"))))?,
            cha::read_transcript(SOURCE, &write("@Begin\n", |seconds, speaker, text| format!("*{speaker}:\t{} \u{15}{1}_{1}\u{15}\n%com:\tx\n", text.replace(' ', " [!]\n\t"), seconds * 1e3)))?,
            whatsapp::read_transcript(SOURCE, &write("", |seconds, speaker, text| format!("[3/4/26, {}] {speaker}: {text}\n", format_duration(seconds))), None)?,
        ] {
            let starts = Vec::from_iter(builder.turns[0].iter().filter_map(|turn| turn.get_times().start_seconds));
            let turns = builder.into_dialogues().remove(0).turns;
            let actual = Vec::from_iter(starts.into_iter().zip(turns).map(|(seconds, turn)| (seconds, turn.speaker, turn.text)));
            prop_assert_eq!(&actual, &expected);
        }
    }
}
