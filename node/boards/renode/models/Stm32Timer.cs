namespace Antmicro.Renode.Peripherals.Fyber
{
    using System.Linq;
    using Antmicro.Renode.Core;
    using Antmicro.Renode.Peripherals.Bus;
    using Antmicro.Renode.Peripherals.Timers;
    using Antmicro.Renode.Time;

    // A timer that counts up through 16 bits, with two compare channels. Renode's own never matches
    // the value 0, and the firmware then sleeps until its watchdog resets it.
    [AllowedTranslations(AllowedTranslation.WordToDoubleWord)]
    public class Stm32Timer : Registers
    {
        public Stm32Timer(IMachine machine, ulong frequency)
        {
            bus = machine.SystemBus;
            timer = new LimitTimer(machine.ClockSource, frequency, this, "timer", Range, Direction.Ascending, eventEnabled: true);
            timer.LimitReached += () =>
            {
                origin = (origin + timer.Limit) % Range;
                this[Status] |= Flag(0, origin == 0) | Flag(1, origin == this[Compare1]) | Flag(2, origin == this[Compare2]);
                PlanNextEvent();
                UpdateInterrupt();
            };
        }

        public GPIO IRQ { get; } = new GPIO();

        public override uint ReadDoubleWord(long offset) => offset == Counter ? (uint)Now() : this[offset];

        public override void WriteDoubleWord(long offset, uint value)
        {
            switch(offset)
            {
            case Control: timer.Enabled = Bit(this[offset] = value, 0); break;
            case Status: this[Status] &= value; break;
            case Prescaler: timer.Divider = value + 1UL; break;
            case Compare1 or Compare2:
                origin = Now();
                this[offset] = value;
                timer.Value = 0;
                PlanNextEvent();
                break;
            default: this[offset] = value; break;
            }
            UpdateInterrupt();
        }

        public override void Reset()
        {
            base.Reset();
            timer.Reset();
            origin = 0;
            IRQ.Unset();
        }

        private ulong Now()
        {
            // Renode would otherwise tell the time at which the processor last stopped.
            if(bus.TryGetCurrentCPU(out var cpu))
            {
                cpu.SyncTime();
            }
            return (origin + timer.Value) % Range;
        }

        private void PlanNextEvent() =>
            timer.Limit = new[] { 0u, this[Compare1], this[Compare2] }.Min(at => (at - origin - 1) % Range + 1);

        private void UpdateInterrupt() => IRQ.Set((this[Status] & this[Interrupts]) != 0);

        private static uint Flag(int index, bool isSet) => isSet ? 1u << index : 0;

        private readonly IBusController bus;
        private readonly LimitTimer timer;
        // The counter when the timer last started from zero.
        private ulong origin;

        private const ulong Range = 1 << 16;
        private const long Control = 0x00, Interrupts = 0x0C, Status = 0x10, Counter = 0x24, Prescaler = 0x28, Compare1 = 0x34, Compare2 = 0x38;
    }
}
