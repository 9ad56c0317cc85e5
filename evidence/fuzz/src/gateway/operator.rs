//! What an operator does meanwhile.

use std::time::Duration;

use fyber_fuzz::Input;
use fyber_gateway::testing;

use crate::World;
use crate::device::Revocation;
use crate::host::CLASSES;

impl World {
    /// Any of these may be refused, as when the store cannot be written.
    pub fn operate(&mut self, input: &mut Input<'_>) {
        let name = self.device().name;
        let gateway = &mut self.host.gateway;
        match input.below(12) {
            0 => {
                let lifetime = Duration::from_millis(60_000 ^ input.millis());
                let payload = vec![b'x'; 1 + 2 * usize::from(input.byte())];
                let _ = gateway.send_command(name, &payload, lifetime);
            }
            1 => drop(gateway.cancel_command(input.number())),
            2 => drop(gateway.rotate_node_keys(&[name])),
            3 => drop(gateway.move_devices(&[name], input.pick(&CLASSES), true)),
            4 => {
                let _ = testing::add_key_without_backup(gateway);
                self.host.reload();
            }
            5 => {
                let _ = gateway.retire_key(1 + input.byte() % 4, true);
                self.host.reload();
            }
            6 => {
                if gateway.revoke(name).is_ok() {
                    self.device().revocation.get_or_insert(Revocation::Ordered);
                }
            }
            7 => self.replace_board(),
            8 => crate::updates::steer(gateway, name, input),
            9 => crate::settings::change(gateway, name, input),
            10 => drop(gateway.suspend(&[name])),
            _ => drop(gateway.resume(&[name])),
        }
        self.host.notice_changes();
    }

    /// The device keeps the old board's sessions and tickets, to try them again.
    pub fn replace_board(&mut self) {
        let device = &mut self.devices[self.actor];
        if let Ok(credential) = self.host.gateway.reissue(device.name) {
            let new = crate::device::Device::new(device.name, &credential);
            (device.id, device.seed, device.revocation) = (new.id, new.seed, None);
            device.gateway_keys.extend(new.gateway_keys);
        }
    }
}
