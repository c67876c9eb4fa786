//! SQLite's math functions, which its bundled build leaves out. As there, a value that is not a
//! number or is outside the domain gives NULL.

use rusqlite::types::{Value, ValueRef};

use super::{Body, Function, Input};
use crate::store::table::Cell;

/// `name(parameters) "summary" "arguments of the example" => "its result", computation;`
macro_rules! math {
    ($($name:literal $parameters:tt $summary:literal $arguments:literal => $result:literal, $body:expr;)*) => {
        &[$(Function {
            name: $name,
            parameters: &$parameters,
            summary: $summary,
            example: (concat!("SELECT round(", $name, "(", $arguments, "), 4)"), $result),
            body: Body::Pure(|input| Ok($body(input))),
        }),*]
    };
}

pub const FUNCTIONS: &[Function] = math! {
    "acos" ["x"] "The arccosine, in radians." "0" => "1.5708", wrap_unary(f64::acos);
    "acosh" ["x"] "The hyperbolic arccosine." "2" => "1.317", wrap_unary(f64::acosh);
    "asin" ["x"] "The arcsine, in radians." "1" => "1.5708", wrap_unary(f64::asin);
    "asinh" ["x"] "The hyperbolic arcsine." "1" => "0.8814", wrap_unary(f64::asinh);
    "atan" ["x"] "The arctangent, in radians." "1" => "0.7854", wrap_unary(f64::atan);
    "atan2" ["y", "x"] "The angle of the point (x, y)." "1, 0" => "1.5708", wrap_binary(f64::atan2);
    "atanh" ["x"] "The hyperbolic arctangent." "0.5" => "0.5493", wrap_unary(f64::atanh);
    "ceil" ["x"] "Rounds up." "1.2" => "2.0", wrap_rounding(f64::ceil);
    "ceiling" ["x"] "Rounds up." "-1.2" => "-1.0", wrap_rounding(f64::ceil);
    "cos" ["x"] "The cosine of radians." "0" => "1.0", wrap_unary(f64::cos);
    "cosh" ["x"] "The hyperbolic cosine." "1" => "1.5431", wrap_unary(f64::cosh);
    "degrees" ["x"] "Radians as degrees." "pi()" => "180.0", wrap_unary(f64::to_degrees);
    "exp" ["x"] "e to the power x." "1" => "2.7183", wrap_unary(f64::exp);
    "floor" ["x"] "Rounds down." "-1.2" => "-2.0", wrap_rounding(f64::floor);
    "ln" ["x"] "The natural logarithm." "2" => "0.6931", wrap_unary(|x| require_positive(x).ln());
    "log" ["base", "x?"] "The logarithm of x; of a single argument, to base 10." "2, 8" => "3.0", compute_logarithm;
    "log10" ["x"] "The logarithm to base 10." "1000" => "3.0", wrap_unary(|x| require_positive(x).log10());
    "log2" ["x"] "The logarithm to base 2." "8" => "3.0", wrap_unary(|x| require_positive(x).log2());
    "mod" ["x", "y"] "The remainder of x / y." "7.5, 2" => "1.5", wrap_binary(|x, y| x % y);
    "pi" [] "The number pi." "" => "3.1416", (|_| Value::Real(std::f64::consts::PI));
    "pow" ["x", "y"] "x to the power y." "2, 10" => "1024.0", wrap_binary(f64::powf);
    "power" ["x", "y"] "x to the power y." "9, 0.5" => "3.0", wrap_binary(f64::powf);
    "radians" ["x"] "Degrees as radians." "180" => "3.1416", wrap_unary(f64::to_radians);
    "sin" ["x"] "The sine of radians." "1" => "0.8415", wrap_unary(f64::sin);
    "sinh" ["x"] "The hyperbolic sine." "1" => "1.1752", wrap_unary(f64::sinh);
    "sqrt" ["x"] "The square root." "2" => "1.4142", wrap_unary(f64::sqrt);
    "tan" ["x"] "The tangent of radians." "1" => "1.5574", wrap_unary(f64::tan);
    "tanh" ["x"] "The hyperbolic tangent." "1" => "0.7616", wrap_unary(f64::tanh);
    "trunc" ["x"] "Rounds toward zero." "-1.8" => "-1.0", wrap_rounding(f64::trunc);
};

fn wrap_unary(compute: fn(f64) -> f64) -> impl Fn(&Input) -> Value {
    move |input| input.get_number(0).ok().map(compute).into_value()
}

fn wrap_binary(compute: fn(f64, f64) -> f64) -> impl Fn(&Input) -> Value {
    move |input| {
        input
            .get_number(0)
            .ok()
            .zip(input.get_number(1).ok())
            .map(|(x, y)| compute(x, y))
            .into_value()
    }
}

fn wrap_rounding(compute: fn(f64) -> f64) -> impl Fn(&Input) -> Value {
    move |input| match input.get_raw_value(0) {
        ValueRef::Integer(integer) => Value::Integer(integer),
        _ => wrap_unary(compute)(input),
    }
}

fn require_positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

fn compute_logarithm(input: &Input) -> Value {
    if input.has_argument(1) {
        wrap_binary(|base, x| require_positive(x).ln() / require_positive(base.ln()))(input)
    } else {
        wrap_unary(|x| require_positive(x).log10())(input)
    }
}
