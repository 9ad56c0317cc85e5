// The parts of the STM32F429 that Renode lacks, or models too thinly for Embassy.
namespace Antmicro.Renode.Peripherals.Fyber
{
    using Antmicro.Renode.Core;
    using Antmicro.Renode.Peripherals.Bus;
    using Antmicro.Renode.Peripherals.Memory;
    using Antmicro.Renode.Peripherals.Timers;
    using Antmicro.Renode.Time;

    // Every clock is ready as soon as it is on. The flags of resets gather until they are cleared.
    public class Stm32Rcc : Registers
    {
        public bool WatchdogHasFired { get; set; }

        public override uint ReadDoubleWord(long offset) => offset switch
        {
            Control => WithReadyBits(this[offset], Oscillators),
            Configuration => this[offset] & ~0b1100u | (this[offset] & 0b11) << 2,
            Status => WithReadyBits(this[offset], 1) & ~Flags | flags,
            _ => this[offset],
        };

        public override void WriteDoubleWord(long offset, uint value)
        {
            this[offset] = value;
            if(offset == Status && Bit(value, ClearFlags))
            {
                flags = 0;
            }
        }

        public override void Reset()
        {
            base.Reset();
            flags |= ByPin | (WatchdogHasFired ? ByWatchdog : BySoftware);
            WatchdogHasFired = false;
        }

        private static uint WithReadyBits(uint value, uint switches) => value & ~(switches << 1) | (value & switches) << 1;

        private uint flags = ByBrownOut | ByPin | ByPowerOn;

        private const long Control = 0x00, Configuration = 0x08, Status = 0x74;
        private const int ClearFlags = 24;
        private const uint Oscillators = 0x15010001, Flags = 0xFF000000;
        private const uint ByBrownOut = 1 << 25, ByPin = 1 << 26, ByPowerOn = 1 << 27, BySoftware = 1 << 28, ByWatchdog = 1 << 29;
    }

    public class Stm32Watchdog : Registers
    {
        public Stm32Watchdog(IMachine machine, Stm32Rcc rcc)
        {
            timer = new LimitTimer(machine.ClockSource, 32000, this, "timer", workMode: WorkMode.OneShot, eventEnabled: true);
            timer.LimitReached += () =>
            {
                rcc.WatchdogHasFired = true;
                machine.RequestReset();
            };
        }

        public override void WriteDoubleWord(long offset, uint value)
        {
            this[offset] = value;
            if(offset == Key && (value == Start || (value == Reload && timer.Enabled)))
            {
                timer.Value = timer.Limit = (this[Period] + 1UL) << 2 + (int)this[Prescaler];
                timer.Enabled = IsFed = true;
            }
        }

        // Set by each reload, and cleared by the flash controller.
        public bool IsFed { get; set; }

        public override void Reset()
        {
            base.Reset();
            timer.Reset();
        }

        private readonly LimitTimer timer;

        private const long Key = 0x0, Prescaler = 0x4, Period = 0x8;
        private const uint Start = 0xCCCC, Reload = 0xAAAA;
    }

    // Renode's own knows only the first bank.
    public class Stm32FlashController : Registers
    {
        public Stm32FlashController(Probe probe, MappedMemory flash, Stm32Ports ports, Stm32Watchdog watchdog)
        {
            (this.probe, this.flash, this.ports, this.watchdog) = (probe, flash, ports, watchdog);
            Reset();
        }

        public override void WriteDoubleWord(long offset, uint value)
        {
            switch(offset)
            {
            case Access when (value & Accelerator) == Accelerator && (this[Access] & Accelerator) == 0:
                probe.Note("flash cache on");
                break;
            case Key when (this[Key], value) == (0x45670123, 0xCDEF89AB):
                this[Control] &= ~Locked;
                // Writes do not pass through here. The bootloader, which keeps to the first bank,
                // is known by leaving the accelerator off.
                if(!ports.HoldsPa12Low && (this[Access] & Accelerator) != 0)
                {
                    probe.Note("misuse: the second bank is in use while PA12 can corrupt its reads");
                }
                break;
            case Status:
            case Control when (this[Control] & Locked) != 0:
                return;
            case Control:
                if((value & (Program | Start)) != 0 && (this[Access] & DataCache) != 0)
                {
                    probe.Note("misuse: flash is changed with the data cache on, which can corrupt the cache");
                }
                if((value & (EraseSector | Start)) == (EraseSector | Start))
                {
                    Erase(bank: value >> 7 & 1, sector: value >> 3 & 15);
                }
                value &= ~Start;
                break;
            }
            this[offset] = value;
        }

        public override void Reset()
        {
            base.Reset();
            this[Control] = Locked;
        }

        private void Erase(uint bank, uint sector)
        {
            var (start, size) = sector switch
            {
                < 4 => (16 * sector, 16),
                4 => (64u, 64),
                _ => (128 * (sector - 4), 128),
            };
            if(bank == 1 && !ports.HoldsPa12Low)
            {
                probe.Note("misuse: the second bank is erased while PA12 can corrupt its reads");
            }
            // Erases take no time here. Only the bootloader erases the active slot.
            if(bank == 0 && sector is >= 5 and <= 7 && !watchdog.IsFed)
            {
                probe.Note("misuse: the bootloader does not feed the watchdog");
            }
            watchdog.IsFed = false;
            flash.Erase((1024 * bank + start) * 1024, size * 1024);
        }

        private readonly Probe probe;
        private readonly MappedMemory flash;
        private readonly Stm32Ports ports;
        private readonly Stm32Watchdog watchdog;

        private const long Access = 0x00, Key = 0x04, Status = 0x0C, Control = 0x10;
        private const uint Accelerator = 0b111 << 8, DataCache = 1 << 10;
        private const uint Program = 1 << 0, EraseSector = 1 << 1, Start = 1 << 16, Locked = 1u << 31;
    }

    // Always 26.9 degrees, by the calibration in stm32f429.resc.
    [AllowedTranslations(AllowedTranslation.WordToDoubleWord)]
    public class Stm32Adc : Registers
    {
        public override uint ReadDoubleWord(long offset) => offset switch
        {
            Status => StartedAndEnded,
            Sample => 930,
            _ => this[offset],
        };

        private const long Status = 0x00, Sample = 0x4C;
        private const uint StartedAndEnded = 0x12;
    }

    // All the ports, with an LED between the second one's first pin and ground.
    public class Stm32Ports : Registers
    {
        public Stm32Ports(Probe probe) => this.probe = probe;

        public override void WriteDoubleWord(long offset, uint value)
        {
            var wasLit = IsLit;
            if(offset % PortSize == SetAndReset)
            {
                offset += Output - SetAndReset;
                value = this[offset] & ~(value >> 16) | value & 0xFFFF;
            }
            this[offset] = value;
            if(IsLit != wasLit)
            {
                probe.Note(IsLit ? "LED on" : "LED off");
            }
        }

        public bool HoldsPa12Low => (this[Mode] >> 24 & 0b11) == 1 && !Bit(this[Output], 12);

        private bool IsLit => (this[PortSize + Mode] & 0b11) == 1 && Bit(this[PortSize + Output], 0);

        private readonly Probe probe;

        private const long PortSize = 0x400, Mode = 0x00, Output = 0x14, SetAndReset = 0x18;
    }
}
