//! The functions that the shadow views of features call. They are not part of the interface.

use super::{Body, Function};
use crate::scoring::on_demand::{compute_feature, get_topics_name};
use crate::store::feature_views::{TOPICS_FUNCTION, VALUE_FUNCTION};
use crate::store::table::Cell;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: VALUE_FUNCTION,
        parameters: &["corpus", "dialogue", "speaker", "feature"],
        summary: "A feature's value that is not stored.",
        example: ("", ""),
        body: Body::DirectOnly(|input| {
            let key =
                [input.get_text(0)?, input.get_text(1)?, input.get_text(2)?, input.get_text(3)?];
            Ok(compute_feature(&input.get_store()?, key.each_ref().map(|part| &**part))?
                .into_value())
        }),
    },
    Function {
        name: TOPICS_FUNCTION,
        parameters: &["corpus"],
        summary: "The name of default topics that are not stored.",
        example: ("", ""),
        body: Body::DirectOnly(|input| {
            Ok(get_topics_name(&input.get_store()?, &input.get_text(0)?)?.into_value())
        }),
    },
];
