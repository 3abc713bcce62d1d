# The peer: what an operator types into a Rails console. Arguments: find or delete, and a regex for the arguments.
require "sidekiq/api"

work, pattern = ARGV[0], Regexp.new(ARGV[1])
jobs = Sidekiq::Queue.new("mail").select { |job| pattern.match?(job.args.first) }
jobs.each(&:delete) if work == "delete"
puts jobs.size
