// The parts of the nRF52840 that Renode lacks, or models too thinly for Embassy.
namespace Antmicro.Renode.Peripherals.Fyber
{
    using System;
    using System.Linq;
    using Antmicro.Renode.Core;
    using Antmicro.Renode.Peripherals.Bus;
    using Antmicro.Renode.Peripherals.Memory;
    using Antmicro.Renode.Peripherals.Timers;
    using Antmicro.Renode.Time;

    // Every peripheral has its events from 0x100 on, and a bit for each that enables its interrupt.
    public class NrfPeripheral : Registers
    {
        public GPIO IRQ { get; } = new GPIO();

        public override uint ReadDoubleWord(long offset) => this[offset is EnableSet or EnableClear ? Enable : offset];

        public sealed override void WriteDoubleWord(long offset, uint value)
        {
            switch(offset)
            {
            case EnableSet: this[Enable] |= value; break;
            case EnableClear: this[Enable] &= ~value; break;
            default: Write(offset, value); break;
            }
            UpdateInterrupt();
        }

        public override void Reset()
        {
            base.Reset();
            IRQ.Unset();
        }

        protected virtual void Write(long offset, uint value) => this[offset] = value;

        protected void Raise(long @event)
        {
            this[@event] = 1;
            UpdateInterrupt();
        }

        private void UpdateInterrupt() =>
            IRQ.Set(Enumerable.Range(0, 32).Any(n => Bit(this[Enable], n) && this[Events + 4 * n] != 0));

        private const long Events = 0x100, Enable = 0x300, EnableSet = 0x304, EnableClear = 0x308;
    }

    // CLOCK, POWER and APPROTECT, which share their addresses.
    public class NrfPower : NrfPeripheral
    {
        public NrfPower(Probe probe, MappedMemory uicr) => (this.probe, this.uicr) = (probe, uicr);

        public bool WatchdogHasFired { get; set; }

        public bool IsCrystalOn { get; private set; }

        public override uint ReadDoubleWord(long offset) => offset switch
        {
            ResetReasons => reasons,
            UsbSupply => 0b11,
            _ => base.ReadDoubleWord(offset),
        };

        public override void Reset()
        {
            base.Reset();
            reasons |= WatchdogHasFired ? ByWatchdog : BySoftware;
            WatchdogHasFired = IsCrystalOn = false;
        }

        protected override void Write(long offset, uint value)
        {
            var protection = uicr.ReadByte(UicrProtection);
            switch(offset)
            {
            case StartFastClock: IsCrystalOn = true; Raise(FastClockStarted); break;
            case StopFastClock: IsCrystalOn = false; break;
            case StartSlowClock: Raise(SlowClockStarted); break;
            case ResetReasons: reasons &= ~value; break;
            case DisableProtection when value == Disabled && protection == Disabled: probe.Note("debug port open"); break;
            case ForceProtection when value == Enabled && protection == Enabled: probe.Note("debug port locked"); break;
            default: base.Write(offset, value); break;
            }
        }

        private readonly Probe probe;
        private readonly MappedMemory uicr;
        private uint reasons;

        private const long StartFastClock = 0x0, StopFastClock = 0x4, StartSlowClock = 0x8;
        private const long FastClockStarted = 0x100, SlowClockStarted = 0x104;
        private const long ResetReasons = 0x400, UsbSupply = 0x438, ForceProtection = 0x550, DisableProtection = 0x558;
        private const long UicrProtection = 0x208;
        private const uint ByWatchdog = 1 << 1, BySoftware = 1 << 2, Enabled = 0x00, Disabled = 0x5A;
    }

    // As on the chip, it runs on through a reset by software.
    public class NrfWatchdog : Registers
    {
        public NrfWatchdog(IMachine machine, NrfPower power)
        {
            timer = new LimitTimer(machine.ClockSource, 32768, this, "timer", workMode: WorkMode.OneShot, eventEnabled: true);
            timer.LimitReached += () =>
            {
                base.Reset();
                power.WatchdogHasFired = true;
                machine.RequestReset();
            };
        }

        public override void WriteDoubleWord(long offset, uint value)
        {
            if(offset == Start || (offset == Reload && value == ReloadKey && timer.Enabled))
            {
                timer.Value = timer.Limit = this[Period] + 1UL;
                timer.Enabled = true;
                this[IsRunning] = 1;
                IsFed = true;
            }
            else if(!timer.Enabled)
            {
                this[offset] = value;
            }
        }

        public override void Reset() { }

        // Set by each reload, and cleared by the flash controller.
        public bool IsFed { get; set; }

        private readonly LimitTimer timer;

        private const long Start = 0x0, IsRunning = 0x400, Period = 0x504, Reload = 0x600;
        private const uint ReloadKey = 0x6E524635;
    }

    // Renode's own has no overflow event, which Embassy needs after 512 s.
    public class NrfRtc : NrfPeripheral
    {
        public NrfRtc(IMachine machine)
        {
            bus = machine.SystemBus;
            timer = new LimitTimer(machine.ClockSource, 32768, this, "timer", Range, Direction.Ascending, eventEnabled: true);
            timer.LimitReached += () =>
            {
                origin = (origin + timer.Limit) % Range;
                if(origin == 0)
                {
                    Raise(Overflowed);
                }
                foreach(var channel in Channels.Where(channel => this[Compare + channel] == origin))
                {
                    Raise(Matched + channel);
                }
                PlanNextEvent();
            };
        }

        public override uint ReadDoubleWord(long offset) => offset == Counter ? (uint)Now : base.ReadDoubleWord(offset);

        public override void Reset()
        {
            base.Reset();
            timer.Reset();
            origin = 0;
        }

        protected override void Write(long offset, uint value)
        {
            // Renode would otherwise count the instructions before the start too, and Embassy would miss
            // the zero for which it waits.
            if(offset is Start or Clear && bus.TryGetCurrentCPU(out var cpu))
            {
                cpu.SyncTime();
            }
            base.Write(offset, value);
            timer.Enabled |= offset == Start;
            if(offset == Clear || offset >= Compare)
            {
                origin = offset == Clear ? 0 : Now;
                timer.Value = 0;
                PlanNextEvent();
            }
        }

        private void PlanNextEvent() => timer.Limit =
            Channels.Select(channel => this[Compare + channel]).Append(0u).Min(at => (at - origin - 1) % Range + 1);

        private ulong Now => (origin + timer.Value) % Range;

        private readonly IBusController bus;
        private readonly LimitTimer timer;
        // The counter when the timer last started from zero.
        private ulong origin;

        private static readonly long[] Channels = { 0, 4, 8, 12 };
        private const ulong Range = 1 << 24;
        private const long Start = 0x0, Clear = 0x8, Overflowed = 0x104, Matched = 0x140, Counter = 0x504, Compare = 0x540;
    }

    public class NrfFlashController : Registers
    {
        public NrfFlashController(Probe probe, MappedMemory flash, NrfWatchdog watchdog) =>
            (this.probe, this.flash, this.watchdog) = (probe, flash, watchdog);

        // How often writing was enabled, which Embassy does once for each call.
        public long Writes { get; private set; }

        public long Erases { get; private set; }

        public override uint ReadDoubleWord(long offset) => offset == Ready ? 1 : this[offset];

        public override void WriteDoubleWord(long offset, uint value)
        {
            this[offset] = value;
            if(offset == ErasePage && this[Mode] == Erasing)
            {
                // Erases take no time here. Only the bootloader erases the active slot.
                if(value is >= 0x8000 and < 0x68000 && !watchdog.IsFed)
                {
                    probe.Note("misuse: the bootloader does not feed the watchdog");
                }
                watchdog.IsFed = false;
                flash.Erase(value, 4096);
                Erases++;
            }
            else if(offset == Mode && value == Writing)
            {
                Writes++;
            }
            else if(offset == Cache && Bit(value, 0))
            {
                probe.Note("flash cache on");
            }
        }

        private readonly Probe probe;
        private readonly MappedMemory flash;

        private readonly NrfWatchdog watchdog;

        private const long Ready = 0x400, Mode = 0x504, ErasePage = 0x508, Cache = 0x540;
        private const uint Writing = 1, Erasing = 2;
    }

    // Always 23.25 degrees.
    public class NrfThermometer : NrfPeripheral
    {
        protected override void Write(long offset, uint value)
        {
            base.Write(offset, value);
            if(offset == Start)
            {
                this[QuarterDegrees] = 93;
                Raise(Ready);
            }
        }

        private const long Start = 0x0, Ready = 0x100, QuarterDegrees = 0x508;
    }

    // A port with an LED between one pin and the supply. Another pin may switch a modem.
    public class NrfPort : Registers
    {
        public NrfPort(Probe probe, int led, Modem modem = null, int supply = 0) =>
            (this.probe, this.led, this.modem, this.supply) = (probe, led, modem, supply);

        public override void WriteDoubleWord(long offset, uint value)
        {
            var wasLit = IsLit;
            switch(offset)
            {
            case Set: this[Output] |= value; break;
            case Clear: this[Output] &= ~value; break;
            default: this[offset] = value; break;
            }
            modem?.SetSupply(Bit(this[Output], supply));
            if(IsLit != wasLit)
            {
                probe.Note(IsLit ? "LED on" : "LED off");
            }
        }

        private bool IsLit => Bit(this[Configuration + 4 * led], 0) && !Bit(this[Output], led);

        private readonly Probe probe;
        private readonly Modem modem;
        private readonly int led, supply;

        private const long Output = 0x504, Set = 0x508, Clear = 0x50C, Configuration = 0x700;
    }
}
