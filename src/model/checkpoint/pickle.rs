//! Parses the subset of Python's pickle format that `torch.save` writes for a state dict.
//!
//! Nothing is imported or called: a call is recorded as data. The serde-pickle crate lacks persistent
//! ids, by which tensors refer to their storages.

use std::collections::HashMap;

use crate::error::{Result, bail, invalid};

/// An index into [`Pickle::objects`]. Cycles and deep nesting therefore need no recursion.
pub type ObjectId = usize;

pub enum Object {
    None,
    Integer(i64),
    Text(String),
    /// `module.name`.
    Global(String),
    /// A tuple or a list.
    Sequence(Vec<ObjectId>),
    /// Keys and values alternate.
    Dictionary(Vec<ObjectId>),
    Call {
        function: ObjectId,
        arguments: ObjectId,
    },
    PersistentId(ObjectId),
    /// A value that a state dict does not need.
    Other,
}

pub struct Pickle {
    pub objects: Vec<Object>,
    pub root: ObjectId,
}

struct Parser<'a, 'b> {
    input: &'a mut &'b [u8],
    objects: Vec<Object>,
    stack: Vec<ObjectId>,
    /// The length of `stack` at each open MARK.
    marks: Vec<usize>,
    memo: HashMap<usize, ObjectId>,
}

impl Pickle {
    /// Advances `input` past one pickle.
    pub fn from_bytes(input: &mut &[u8]) -> Result<Self> {
        let (objects, stack, marks, memo) = Default::default();
        let mut parser = Parser { input, objects, stack, marks, memo };
        loop {
            match parser.read_bytes(1)?[0] {
                b'.' => return Ok(Self { root: parser.pop_object()?, objects: parser.objects }),
                opcode => parser.apply_opcode(opcode)?,
            }
        }
    }

    pub fn get_size(&self, id: ObjectId) -> Option<usize> {
        let Object::Integer(value) = self.objects[id] else { return None };
        value.try_into().ok()
    }

    /// The content of a string, or the name of a global.
    pub fn get_text(&self, id: ObjectId) -> Option<&str> {
        let (Object::Text(text) | Object::Global(text)) = &self.objects[id] else { return None };
        Some(text)
    }

    pub fn get_sequence(&self, id: ObjectId) -> Option<&[ObjectId]> {
        let Object::Sequence(items) = &self.objects[id] else { return None };
        Some(items)
    }

    /// The name of the function, and its arguments.
    pub fn get_call(&self, id: ObjectId) -> Option<(&str, &[ObjectId])> {
        let Object::Call { function, arguments } = self.objects[id] else { return None };
        Some((self.get_text(function)?, self.get_sequence(arguments)?))
    }
}

impl<'b> Parser<'_, 'b> {
    fn apply_opcode(&mut self, opcode: u8) -> Result<()> {
        let object = match opcode {
            b'N' => Object::None,
            // NEWTRUE, NEWFALSE
            0x88 | 0x89 => Object::Other,
            // BININT1, BININT2, BININT
            b'K' => Object::Integer(self.read_unsigned(1)? as i64),
            b'M' => Object::Integer(self.read_unsigned(2)? as i64),
            b'J' => Object::Integer((self.read_unsigned(4)? as i32).into()),
            // LONG1
            0x8a => {
                let length = self.read_unsigned(1)?;
                match self.input.get(..length) {
                    Some([.., 0..0x80]) if length <= 8 => {
                        Object::Integer(self.read_unsigned(length)? as i64)
                    }
                    _ => self.read_bytes(length).map(|_| Object::Other)?,
                }
            }
            // BINFLOAT
            b'G' => self.read_bytes(8).map(|_| Object::Other)?,
            // BINUNICODE, BINSTRING, and their short forms
            b'X' | b'T' | 0x8c | b'U' => {
                let length =
                    self.read_unsigned(if matches!(opcode, b'X' | b'T') { 4 } else { 1 })?;
                Object::Text(String::from_utf8_lossy(self.read_bytes(length)?).into_owned())
            }
            // GLOBAL
            b'c' => Object::Global(format!("{}.{}", self.read_line()?, self.read_line()?)),
            // STACK_GLOBAL
            0x93 => {
                let (name, module) = (self.pop_object()?, self.pop_object()?);
                match (&self.objects[module], &self.objects[name]) {
                    (Object::Text(module), Object::Text(name)) => {
                        Object::Global(format!("{module:.200}.{name:.200}"))
                    }
                    _ => bail!("the name of a global in its pickle is not a string"),
                }
            }
            b'}' => Object::Dictionary(Vec::new()),
            b']' | b')' => Object::Sequence(Vec::new()),
            // TUPLE, TUPLE1 to TUPLE3
            b't' => Object::Sequence(self.pop_to_mark()?),
            0x85..=0x87 => Object::Sequence(self.pop_objects(usize::from(opcode - 0x84))?),
            // BINPERSID
            b'Q' => Object::PersistentId(self.pop_object()?),
            // REDUCE
            b'R' => {
                let (arguments, function) = (self.pop_object()?, self.pop_object()?);
                match &self.objects[function] {
                    Object::Global(name) if name == "collections.OrderedDict" => {
                        Object::Dictionary(Vec::new())
                    }
                    _ => Object::Call { function, arguments },
                }
            }
            _ => return self.apply_stack_opcode(opcode),
        };
        self.stack.push(self.objects.len());
        self.objects.push(object);
        Ok(())
    }

    /// The opcodes that create no object.
    fn apply_stack_opcode(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            // PROTO, FRAME
            0x80 => _ = self.read_bytes(1)?,
            0x95 => _ = self.read_bytes(8)?,
            b'(' => self.marks.push(self.stack.len()),
            // BUILD sets attributes, such as a state dict's `_metadata`.
            b'b' => _ = self.pop_object()?,
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let key = match opcode {
                    0x94 => self.memo.len(),
                    _ => self.read_unsigned(if opcode == b'q' { 1 } else { 4 })?,
                };
                self.memo.insert(key, self.peek_object()?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let key = self.read_unsigned(if opcode == b'h' { 1 } else { 4 })?;
                let id =
                    self.memo.get(&key).ok_or_else(|| invalid!("its pickle has no memo {key}"));
                self.stack.push(*id?);
            }
            // APPEND, SETITEM, APPENDS, SETITEMS
            b'a' | b's' | b'e' | b'u' => {
                let new_items = match opcode {
                    b'a' => self.pop_objects(1)?,
                    b's' => self.pop_objects(2)?,
                    _ => self.pop_to_mark()?,
                };
                let container = self.peek_object()?;
                match &mut self.objects[container] {
                    Object::Sequence(items) | Object::Dictionary(items) => items.extend(new_items),
                    _ => bail!("its pickle adds items to an object that is not a list or a dict"),
                }
            }
            _ => bail!("its pickle has the opcode {opcode:#04x}, which a state dict does not use"),
        }
        Ok(())
    }

    fn read_bytes(&mut self, length: usize) -> Result<&'b [u8]> {
        self.input.split_off(..length).ok_or_else(|| invalid!("its pickle is truncated"))
    }

    /// A little-endian integer of `length` bytes.
    fn read_unsigned(&mut self, length: usize) -> Result<usize> {
        Ok(self.read_bytes(length)?.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn read_line(&mut self) -> Result<String> {
        let length = memchr::memchr(b'\n', self.input).unwrap_or(self.input.len());
        Ok(String::from_utf8_lossy(&self.read_bytes(length + 1)?[..length]).into_owned())
    }

    fn peek_object(&self) -> Result<ObjectId> {
        self.stack.last().copied().ok_or_else(|| invalid!("its pickle underflows the stack"))
    }

    fn pop_object(&mut self) -> Result<ObjectId> {
        Ok(self.pop_objects(1)?[0])
    }

    fn pop_objects(&mut self, count: usize) -> Result<Vec<ObjectId>> {
        let start = self.stack.len().checked_sub(count);
        Ok(self.stack.split_off(start.ok_or_else(|| invalid!("its pickle underflows the stack"))?))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<ObjectId>> {
        let start = self.marks.pop().filter(|&start| start <= self.stack.len());
        Ok(self.stack.split_off(start.ok_or_else(|| invalid!("its pickle lacks a MARK"))?))
    }
}
