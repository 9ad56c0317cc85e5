//! The names and units that have an index in this session.

use fyber_proto::wire::batch::{MAX_SENSORS, SensorRef};

/// One bit for each index.
pub(crate) type SensorMask = u32;

#[derive(Debug, Default)]
pub(super) struct Sensors {
    /// `name 0 unit 0` for each index; neither can hold a zero. What does not fit is always spelled.
    text: heapless::Vec<u8, 384>,
    acknowledged: SensorMask,
}

impl Sensors {
    /// How to name a sensor in a batch that already defines `defined`.
    pub(super) fn refer<'a>(
        &mut self,
        name: &'a str,
        unit: &'a str,
        defined: SensorMask,
    ) -> SensorRef<'a> {
        match self.index_of(name.as_bytes(), unit.as_bytes()) {
            Some(index) if (self.acknowledged | defined) & 1 << index != 0 => {
                SensorRef::Index(index)
            }
            index => SensorRef::Spelled { index, name, unit },
        }
    }

    pub(super) fn acknowledge(&mut self, defined: SensorMask) {
        self.acknowledged |= defined;
    }

    fn index_of(&mut self, name: &[u8], unit: &[u8]) -> Option<u8> {
        let mut fields = self.text.split(|&byte| byte == 0);
        let mut index = 0;
        while let (Some(known_name), Some(known_unit)) = (fields.next(), fields.next()) {
            if (known_name, known_unit) == (name, unit) {
                return Some(index);
            }
            index += 1;
        }
        let room = self.text.capacity() - self.text.len();
        (index < MAX_SENSORS && name.len() + unit.len() + 2 <= room).then(|| {
            self.text.extend([name, &[0], unit, &[0]].into_iter().flatten().copied());
            index
        })
    }
}
