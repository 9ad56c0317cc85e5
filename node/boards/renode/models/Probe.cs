namespace Antmicro.Renode.Peripherals.Fyber
{
    using System;
    using System.Collections.Generic;
    using System.Linq;
    using System.Runtime.InteropServices;
    using System.Text;
    using Antmicro.Renode.Core;
    using Antmicro.Renode.Peripherals.Memory;
    using Antmicro.Renode.Time;

    // A debug probe: it prints the firmware's log, each line with the peak stack since power came
    // on. It needs no symbols, so the image may change under it.
    public class Probe : IPeripheral
    {
        public Probe(IMachine machine, MappedMemory ram, ulong millis = 100)
        {
            this.ram = ram;
            ram.SetRange(0, ram.Size, unchecked((byte)Paint));
            machine.ObtainManagedThread(Drain, TimeInterval.FromMilliseconds(millis)).Start();
        }

        // Prints what a model has seen, after all that the firmware logged before it.
        public void Note(string line)
        {
            Drain();
            Console.Error.WriteLine(line);
        }

        public void Reset()
        {
            Drain();
            // RAM outlives a reset, and the old control block must not be taken for the new one.
            if(block >= 0)
            {
                ram.ZeroRange(block, ReadOffset + 4);
            }
            block = -1;
            frame.Clear();
        }

        // Empties the first channel of RTT.
        private void Drain()
        {
            if(!FindBlock())
            {
                return;
            }
            var buffer = ram.ReadDoubleWord(block + Buffer) - RamStart;
            var size = ram.ReadDoubleWord(block + BufferSize);
            var end = ram.ReadDoubleWord(block + WriteOffset);
            // The start-up code may be half way through the control block.
            if(buffer + (long)size > ram.Size || end >= size)
            {
                return;
            }
            for(var next = ram.ReadDoubleWord(block + ReadOffset); next != end; next = (next + 1) % size)
            {
                Take(ram.ReadByte(buffer + next));
            }
            ram.WriteDoubleWord(block + ReadOffset, end);
        }

        // An update brings a copy of the block, which passes through the node's buffers and the
        // bootloader's stack. The next start clears the first, and the second is not searched.
        private bool FindBlock()
        {
            if(block < 0 || !ram.ReadBytes(block, Signature.Length).SequenceEqual(Signature))
            {
                block = ram.ReadBytes(0, (int)ram.Size / 2).AsSpan().IndexOf(Signature);
            }
            return block >= 0;
        }

        private void Take(byte next)
        {
            if(next != 0)
            {
                frame.Push(next);
            }
            else if(frame.Count > 0)
            {
                var text = Unpack().Skip(Header).TakeWhile(b => b != EndOfText).ToArray();
                Console.Error.WriteLine($"{Encoding.UTF8.GetString(text)} [stack={PeakStack()}]");
            }
        }

        // Undoes rzCOBS, which is read from its end.
        private Stack<byte> Unpack()
        {
            var plain = new Stack<byte>();
            byte Literal() => frame.TryPop(out var literal) ? literal : (byte)0;
            while(frame.TryPop(out var code))
            {
                if(code < 0x80)
                {
                    for(var bit = 6; bit >= 0; bit--)
                    {
                        plain.Push((code >> bit & 1) == 1 ? (byte)0 : Literal());
                    }
                    continue;
                }
                if(code != 0xFF)
                {
                    plain.Push(0);
                }
                for(var count = (code & 0x7F) + 7; count > 0; count--)
                {
                    plain.Push(Literal());
                }
            }
            return plain;
        }

        // The longest run of paint is the room between the statics and the stack.
        private int PeakStack()
        {
            var words = MemoryMarshal.Cast<byte, uint>(Contents());
            int run = 0, longest = 0, end = 0;
            for(var index = 0; index < words.Length; index++)
            {
                run = words[index] == Paint ? run + 1 : 0;
                if(run > longest)
                {
                    (longest, end) = (run, index + 1);
                }
            }
            return 4 * (words.Length - end);
        }

        private ReadOnlySpan<byte> Contents() => ram.ReadBytes(0, (int)ram.Size);

        private readonly MappedMemory ram;
        private readonly Stack<byte> frame = new();
        private long block = -1;

        private static readonly byte[] Signature = Encoding.ASCII.GetBytes("SEGGER RTT\0");
        private const uint RamStart = 0x20000000, Paint = 0xCCCCCCCC;
        private const long Buffer = 28, BufferSize = 32, WriteOffset = 36, ReadOffset = 40;
        // A board logs one `Display2Format`: the message's index, the time, the argument's index, then text.
        private const int Header = 2 + 8 + 2;
        private const byte EndOfText = 0xFF;
    }
}
