require "logger"

def charge = raise(ArgumentError, "no card")

def fail_twice
  charge
rescue ArgumentError
  raise "declined"
end

fail_twice if ARGV[0] == "uncaught"

log = Logger.new($stdout)
if ARGV[0].start_with?("sidekiq")
  require "sidekiq"
  log.formatter = Sidekiq::Logger::Formatters.const_get(ARGV[0] == "sidekiq" ? :Pretty : :JSON).new
end
log.info("charged jobId=568")
log.warn("slow")
begin
  fail_twice
rescue => error
  log.error(ARGV[0] == "logger" ? error : "declined\n#{error.backtrace.join("\n")}")
end
