require "sidekiq"

# Debian's Sidekiq 6.4 calls redis-rb in ways that it warns about on every heartbeat.
Redis.silence_deprecations = true if defined?(Redis) && Redis.respond_to?(:silence_deprecations=)
Redis.sadd_returns_boolean = false if defined?(Redis) && Redis.respond_to?(:sadd_returns_boolean=)

# While this file exists, new processes are a bad deploy. It holds "crash" or "fail".
DEPLOY = File.exist?(ENV.fetch("DEPLOY_FILE")) ? File.read(ENV.fetch("DEPLOY_FILE")) : ""
Thread.new { sleep 3; exit!(1) } if DEPLOY == "crash"

# A machine whose clock is wrong.
if (CLOCK_SKEW = ENV["CLOCK_SKEW_SEC"]&.to_i)
  Time.singleton_class.prepend(Module.new { def now(...) = super + CLOCK_SKEW })
  Process.singleton_class.prepend(Module.new do
    def clock_gettime(clock, unit = :float_second)
      super + (clock == Process::CLOCK_REALTIME ? CLOCK_SKEW * (unit.end_with?("millisecond") ? 1000 : 1) : 0)
    end
  end)
end

module Ledger
  def self.write(*words)
    File.write(ENV.fetch("LEDGER_FILE"), "#{words.join(" ")} #{Process.pid}\n", mode: "a")
  end
end

class WorkJob
  include Sidekiq::Job

  def perform(id, seconds = 0, *)
    raise "bad deploy" if DEPLOY == "fail"
    Ledger.write("start", id)
    sleep seconds
    Ledger.write("done", id)
  end
end

class FailJob
  include Sidekiq::Job

  def perform(message, seconds = 0, *)
    sleep seconds
    raise ArgumentError, message
  end
end
