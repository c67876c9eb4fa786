//! Reading the numbers of an SPSS system file, in either byte order.

use crate::error::{Result, invalid};

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    pub is_big_endian: bool,
}

impl<'a> Cursor<'a> {
    pub fn read_bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(|| invalid!("it ends inside a record"))
    }

    pub fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.read_bytes(N).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    pub fn read_i32(&mut self) -> Result<i32> {
        let bytes = self.read_array()?;
        Ok(if self.is_big_endian { i32::from_be_bytes(bytes) } else { i32::from_le_bytes(bytes) })
    }

    pub fn read_length(&mut self) -> Result<usize> {
        let length = self.read_i32()?;
        length.try_into().map_err(|_| invalid!("a record has the length {length}"))
    }

    pub fn read_f64(&mut self) -> Result<f64> {
        self.read_array().map(|bytes| self.decode_f64(bytes))
    }

    pub fn decode_f64(&self, bytes: [u8; 8]) -> f64 {
        if self.is_big_endian { f64::from_be_bytes(bytes) } else { f64::from_le_bytes(bytes) }
    }

    pub fn encode_f64(&self, number: f64) -> [u8; 8] {
        if self.is_big_endian { number.to_be_bytes() } else { number.to_le_bytes() }
    }
}
